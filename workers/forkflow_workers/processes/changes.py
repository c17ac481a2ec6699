"""Watches the code, for `--reload`."""

import logging
import os
from collections.abc import AsyncIterator
from importlib.util import find_spec

from forkflow.errors import ForkflowError
from forkflow.log import logger


def changes_of_code() -> AsyncIterator[None]:
    """An item whenever Python files under the current folder have changed."""
    if not find_spec("watchfiles"):
        raise ForkflowError("--reload needs the package watchfiles. Install Forkflow's extra `reload`.")
    return _watch()


async def _watch() -> AsyncIterator[None]:
    from watchfiles import PythonFilter, awatch

    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    async for changes in awatch(".", watch_filter=PythonFilter(), ignore_permission_denied=True):
        logger().info("The code changed; restarting", files=sorted({os.path.relpath(path) for _, path in changes})[:5])
        yield
