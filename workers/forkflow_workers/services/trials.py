"""Finds out which workflow kills its workers, while other work goes on.

A suspect is a workflow whose workers have died twice with no progress between. A worker takes one suspect at a time,
and the next only after a trial period. If it dies, its newest suspect gets the blame (see `reap` in worker.sql). Only a
suspect that has been blamed twice holds up other claims, and briefly, so that its next crash is surely its own doing.
"""

from math import inf
from time import monotonic

from forkflow.model.checkpoint import SUCCESS, Checkpoint
from forkflow.replay.execution import Execution

_SHORTEST_SECONDS = 0.05  # most suspects were only bystanders, and there may be hundreds
_SHORTEST_AFTER_BLAME_SECONDS = 2.0
_LONGEST_SECONDS = 600.0
_LONGEST_ALONE_SECONDS = 8.0
_LOOK_SECONDS = 0.1


class Trial:
    def __init__(self, suspect: Execution, blamed: int) -> None:
        now, self._suspect = monotonic(), suspect
        seconds = min(_SHORTEST_SECONDS * 4.0 ** (suspect.claim.crashes - 2), _LONGEST_SECONDS)
        self._alone_until = now + min(2.0 ** (blamed - 1), _LONGEST_ALONE_SECONDS) if blamed >= 2 else -inf
        self._until = max(now + max(seconds, _SHORTEST_AFTER_BLAME_SECONDS * bool(blamed)), self._alone_until)

    @property
    def is_over(self) -> bool:
        return self._suspect.is_closed or monotonic() > self._until or self._has_progressed()

    @property
    def needs_quiet(self) -> bool:
        return monotonic() < self._alone_until

    @property
    def look_in(self) -> float:
        return min(self._until - monotonic(), _LOOK_SECONDS)

    def _has_progressed(self) -> bool:
        """A step has succeeded. What it publishes, or a sleep beside it, says nothing."""
        history = self._suspect.history
        for row in reversed(history.outline):
            if (checkpoint := Checkpoint(*row)).seq <= history.last_loaded:
                break
            if checkpoint.status == SUCCESS and checkpoint.kind is None:
                return True
        return False
