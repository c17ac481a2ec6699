"""What runs workflows."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forkflow_workers.worker import Worker
else:

    def __getattr__(name: str) -> Any:
        # pytest imports this package for its plugin on every run, and that must load nothing.
        if name != "Worker":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from forkflow_workers.worker import Worker

        return Worker


__all__ = ["Worker"]
