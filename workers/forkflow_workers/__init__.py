"""What runs workflows."""

from forkflow_workers.worker import Worker

__all__ = ["Worker"]
