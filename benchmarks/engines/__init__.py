"""One adapter per engine. Each module is an `Engine`."""

from importlib import import_module
from typing import cast

from benchmarks.engines.protocol import Engine

SUBJECT = "forkflow"
NAMES = (SUBJECT, "dbos", "absurd")


def load(name: str) -> Engine:
    """Imports on demand, so Forkflow runs without the peers installed."""
    return cast(Engine, import_module(f"{__name__}.{name}"))
