"""The fixtures behind `forkflow_env`: one for each loop that pytest-asyncio may run a test on."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import pytest_asyncio

if TYPE_CHECKING:
    from forkflow import App
    from forkflow_workers.testing.environment import Environment


def _environment_on(loop_scope: Any) -> object:
    @pytest_asyncio.fixture(loop_scope=loop_scope)
    async def environment(forkflow_url: str, forkflow_app: "App | None") -> "AsyncIterator[Environment]":
        from forkflow_workers.testing.environment import Environment

        async with Environment(forkflow_url, forkflow_app) as environment:
            yield environment

    return environment


_forkflow_env_on_function_loop = _environment_on("function")
_forkflow_env_on_class_loop = _environment_on("class")
_forkflow_env_on_module_loop = _environment_on("module")
_forkflow_env_on_package_loop = _environment_on("package")
_forkflow_env_on_session_loop = _environment_on("session")
