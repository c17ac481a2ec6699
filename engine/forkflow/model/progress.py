"""How far a recovery has got."""

from dataclasses import dataclass
from enum import StrEnum


class RecoveryState(StrEnum):
    """Where a recovery stands.

    Attributes:
        FORKING: Forks are being made.
        RUNNING: All its forks exist, and some are live.
        PAUSED: It waits for an operator, and `Progress.reason` says why.
        CANCELLED: An operator ended it.
        FINISHED: All its forks have ended.
    """

    FORKING = "FORKING"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    CANCELLED = "CANCELLED"
    FINISHED = "FINISHED"


@dataclass(frozen=True)
class Progress:
    """How far a recovery has got.

    Attributes:
        state: Where it stands.
        selected: How many members it has: `forked`, plus the counts in `skipped`, plus `remaining`.
        forked: How many it has forked.
        skipped: How many it has skipped, by the value of each `SkipReason`.
        succeeded: Forks that succeeded.
        failed: Forks that failed again.
        cancelled: Forks that were cancelled.
        live: Forks that haven't ended.
        reason: Why it is PAUSED.
        held: Of the live forks, those that wait under a hold.
        is_at_hold: Whether it is PAUSED at its hold. Only `release` goes on from there.
        revision: Changes with each pause, resume, release and cancellation.
    """

    state: RecoveryState
    selected: int
    forked: int
    skipped: dict[str, int]
    succeeded: int
    failed: int
    cancelled: int
    live: int = 0
    reason: str | None = None
    held: int = 0
    is_at_hold: bool = False
    revision: int = 0

    @property
    def remaining(self) -> int:
        """Members whose turn hasn't come."""
        return self.selected - self.forked - sum(self.skipped.values())
