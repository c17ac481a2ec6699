"""The states of workflows, steps and effects."""

from enum import StrEnum


class Status(StrEnum):
    """A workflow's status. The first three are live.

    Attributes:
        PENDING: It waits for a worker, or for its delay to pass.
        RUNNING: A worker has it.
        WAITING: It sleeps, or waits for a message or a child, and holds no worker.
        SUCCESS: It returned.
        ERROR: It failed.
        CANCELLED: It was cancelled.
    """

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    WAITING = "WAITING"
    SUCCESS = "SUCCESS"
    ERROR = "ERROR"
    CANCELLED = "CANCELLED"


LIVE = frozenset({Status.PENDING, Status.RUNNING, Status.WAITING})


class StepStatus(StrEnum):
    """A step's status.

    Attributes:
        RUNNING: It is under way. Only a `once` step is visible before it ends.
        RETRYING: It is between two attempts.
        WAITING: It is a sleep or another wait that hasn't ended.
        SUCCESS: It returned.
        ERROR: It failed.
        CANCELLED: It was cancelled.
        UNKNOWN: Nobody knows whether it took effect.
    """

    RUNNING = "RUNNING"
    RETRYING = "RETRYING"
    WAITING = "WAITING"
    SUCCESS = "SUCCESS"
    ERROR = "ERROR"
    CANCELLED = "CANCELLED"
    UNKNOWN = "UNKNOWN"


class EffectState(StrEnum):
    """What the ledger knows of an effect.

    Attributes:
        STARTED: An attempt has begun.
        DONE: It happened.
        FAILED: It is known not to have happened.
        UNKNOWN: It may have happened.
        UNDONE: It happened, and was reversed.
    """

    STARTED = "STARTED"
    DONE = "DONE"
    FAILED = "FAILED"
    UNKNOWN = "UNKNOWN"
    UNDONE = "UNDONE"
