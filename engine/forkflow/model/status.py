"""The states of workflows and steps."""

from enum import StrEnum


class Status(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    WAITING = "WAITING"
    SUCCESS = "SUCCESS"
    ERROR = "ERROR"
    CANCELLED = "CANCELLED"


LIVE = frozenset({Status.PENDING, Status.RUNNING, Status.WAITING})


class StepStatus(StrEnum):
    RUNNING = "RUNNING"  # only a `once` step is visible before it ends
    RETRYING = "RETRYING"
    WAITING = "WAITING"
    SUCCESS = "SUCCESS"
    ERROR = "ERROR"
    CANCELLED = "CANCELLED"
    UNKNOWN = "UNKNOWN"
