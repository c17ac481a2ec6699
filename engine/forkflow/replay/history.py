"""A run's checkpoints, and the rules for matching calls to them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import orjson

from forkflow.errors import ReplayMismatch
from forkflow.replay.checkpoint import (
    FINAL,
    OUTLINE,
    SUCCESS,
    CallId,
    Checkpoint,
    Claim,
    describe,
    first_position,
)

if TYPE_CHECKING:
    from forkflow.replay.scope import Branch


def load_reopened(stored: str | None) -> dict[CallId, int]:
    entries: list[Any] = orjson.loads(stored) if stored else []
    return {(branch, name, occurrence): repeats for branch, name, occurrence, repeats in entries}


class History:
    __slots__ = (
        "_by_name",
        "_claim",
        "_known_branches",
        "_suspect",
        "next_position",
        "outline",
        "reopened",
        "unused",
    )

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self.next_position = first_position(claim.generation)
        self.outline: list[tuple[Any, ...]] = []
        self.unused: dict[CallId, Checkpoint] = {}
        for row in sorted(claim.checkpoints or ()):
            self.outline.append(row[:OUTLINE])
            self.unused[row[1:4]] = Checkpoint._make(row)
            self.next_position = max(self.next_position, row[0] + 1)
        self.reopened = load_reopened(claim.reopened)
        self._by_name: dict[tuple[str, int | None], list[Checkpoint]] | None = None
        self._known_branches: set[str] = set()
        self._suspect: set[str] = set()

    def append(self, checkpoint: Checkpoint) -> None:
        self.outline.append(checkpoint[:OUTLINE])
        self.next_position = checkpoint.position + 1

    def timer(self, call: CallId) -> Checkpoint | None:
        return self.unused.pop(call, None)

    def mismatch(self, recorded: Checkpoint, digest: int) -> ReplayMismatch | None:
        """The error for a call whose arguments aren't the recorded call's."""
        if recorded.digest in (digest, None) or recorded.position < self._claim.trusted_below:
            return None
        if recorded.once and recorded.status == SUCCESS:
            advice = (
                f"It is a once step that already succeeded. Fork with rerun=[{recorded.name!r}] to repeat it, "
                "or with results= or trust_checkpoints=True to keep its result."
            )
        else:
            advice = (
                f"Fork with from_step={recorded.name!r} to run it again, or trust_checkpoints=True to keep its "
                "result. If the code hasn't changed, move clocks, randomness and I/O into steps."
            )
        return ReplayMismatch(
            f"In workflow {self._claim.id!r}, {describe(recorded.call)} has other arguments than when it was "
            f"recorded: their digest was {_hex(recorded.digest)} and is now {_hex(digest)}. {advice}"
        )

    def note_new_call(self, call: CallId, digest: int) -> None:
        if any(self._twins(call, digest)):
            self._suspect.add(call[0])

    def shifted(
        self, call: CallId, digest: int, branches: "dict[str, Branch]"
    ) -> tuple[Checkpoint, ReplayMismatch] | None:
        """Once replay has gone as far as it can: is this new call an old one that moved to another branch?"""
        for twin in self._twins(call, digest):
            if not self._may_yet_be_asked_for(twin, call[0], branches):
                return twin, self._moved(twin, call, "with the same arguments")
        is_expected = call in self.reopened or call[0] in self._known_branches
        if not is_expected and not self._claim.trusted_below:
            for twin in self._twins(call, None):
                return twin, self._moved(twin, call, "with other arguments, as a once step that succeeded")
        return None

    def _twins(self, call: CallId, digest: int | None) -> Iterator[Checkpoint]:
        """Unused checkpoints in other branches with this digest or, for None, of a `once` success."""
        if self._by_name is None:
            self._by_name = defaultdict(list)
            for row in self.unused.values():
                if row.status in FINAL and row.digest is not None:
                    self._by_name[row.name, row.digest].append(row)
                if row.once and row.status == SUCCESS:
                    self._by_name[row.name, None].append(row)
            paths = {branch for _, branch, *_ in self.outline}
            self._known_branches = (paths | {branch for branch, _, _ in self.reopened}) - {""}
        rows = self._by_name.get((call[1], digest), [])
        while rows and rows[-1].call not in self.unused:
            rows.pop()
        return (row for row in reversed(rows) if row.branch != call[0] and row.call in self.unused)

    def _may_yet_be_asked_for(self, twin: Checkpoint, caller: str, branches: "dict[str, Branch]") -> bool:
        """In a fork, a sibling can be held up behind the step that runs again, for instance by a semaphore."""
        path = twin.branch
        while path and path not in branches:
            path = path.rpartition(".")[0]
        is_sibling = bool(path) and not f"{caller}.".startswith(f"{path}.")
        return is_sibling and branches[path].is_alive and path not in self._suspect

    def _moved(self, twin: Checkpoint, call: CallId, how: str) -> ReplayMismatch:
        rerun = f" and rerun=[{twin.name!r}]" if twin.once else ""
        return ReplayMismatch(
            f"Workflow {self._claim.id!r} now calls {describe(call)}, but {describe(twin.call)} was recorded "
            f"{how}: the code spawns its tasks differently. Fork on the version that recorded it, or with "
            f"from_step={twin.name!r}{rerun} to run it again."
        )


def _hex(digest: int | None) -> str:
    return f"{(digest or 0) % 2**64:016x}"
