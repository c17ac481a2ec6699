"""Helpers for the tests of applications. pytest imports this package on every run, so names load when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forkflow_workers.testing.environment import Environment
    from forkflow_workers.testing.failures import Failure, InjectedError
    from forkflow_workers.testing.unit import running_as
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"Environment": "environment", "running_as": "unit"}.get(name, "failures")
        return getattr(import_module(f"{__name__}.{module}"), name)


__all__ = ["Environment", "Failure", "InjectedError", "running_as"]
