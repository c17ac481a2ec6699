"""How far a recovery has got."""

from dataclasses import dataclass
from enum import StrEnum


class RecoveryState(StrEnum):
    FORKING = "FORKING"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    CANCELLED = "CANCELLED"
    FINISHED = "FINISHED"


@dataclass(frozen=True)
class Progress:
    """`selected` is `forked`, plus the counts in `skipped`, plus `remaining`."""

    state: RecoveryState
    selected: int
    forked: int
    skipped: dict[str, int]
    succeeded: int
    failed: int
    cancelled: int
    live: int = 0  # forks that haven't ended
    reason: str | None = None  # why it is PAUSED
    held: int = 0  # of the live forks, those that wait under a hold
    is_at_hold: bool = False  # it is PAUSED at its hold, and only `release` goes on from there
    revision: int = 0  # changes with each pause, resume, release and cancellation

    @property
    def remaining(self) -> int:
        """Members whose turn hasn't come."""
        return self.selected - self.forked - sum(self.skipped.values())
