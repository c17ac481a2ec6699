"""A run's checkpoints, and the rules for matching calls to them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from forkflow.errors import ReplayMismatch
from forkflow.model.checkpoint import (
    FINAL,
    LIGHT_BYTES,
    NOTE,
    OUTLINE,
    PATCH,
    SUCCESS,
    WITH_EFFECTS,
    CallId,
    Checkpoint,
    Claim,
    describe,
    first_seq,
    paths_to,
    weight,
)
from forkflow.model.once import Heritage, OnceSuccesses

if TYPE_CHECKING:
    from forkflow.replay.task import WorkflowTask

Mismatch = tuple[Checkpoint, ReplayMismatch]


class History:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self.heritage = Heritage.load(claim.heritage)
        self.outline: list[tuple[Any, ...]] = []
        self.unused: dict[CallId, Checkpoint] = {}
        self.received: list[tuple[str, int]] = []
        self.once: OnceSuccesses | None = None
        self.characters = 0  # of all its values
        self.failed_once: dict[tuple[str, int], int] = {}  # seqs, by name and digest
        self.patches: dict[tuple[str, str], bool] = {}  # the answers so far, by task and name
        has_once_success = False
        for row in sorted(claim.checkpoints or ()):
            self.outline.append(row[:OUTLINE])
            checkpoint = tuple.__new__(Checkpoint, row)
            if checkpoint.status != NOTE:
                self.unused[row[1:4]] = checkpoint
            self.characters += len(checkpoint.value or "")
            if checkpoint.message:
                self.received.append((checkpoint.topic or "", checkpoint.message))
            has_once_success |= checkpoint.once and checkpoint.status == SUCCESS
        if has_once_success:
            self.once = OnceSuccesses(self.unused, self.heritage, claim.trusted_below)
        self.last_loaded: int = self.outline[-1][0] if self.outline else 0
        self._first_new = self.next_seq = max(first_seq(claim.generation), self.last_loaded + 1)
        self._by_arguments: dict[tuple[str, int | None], list[Checkpoint]] | None = None
        self._known_tasks: set[str] | None = None
        self._last_in: dict[tuple[str, str], int] | None = None
        self._suspect: set[str] = set()

    def append(self, checkpoint: Checkpoint) -> None:
        self.outline.append(checkpoint[:OUTLINE])
        self.characters += len(checkpoint.value or "")

    @property
    def has_grown(self) -> bool:
        return self.next_seq > self._first_new

    @property
    def is_heavy(self) -> bool:
        return weight(len(self.outline), self.characters) > LIGHT_BYTES

    def take_seq(self) -> int:
        self.next_seq += 1
        return self.next_seq - 1

    def match(self, call: CallId, digest: int, once: bool) -> tuple[CallId, Checkpoint | None]:
        """The identity under which a call is recorded, and its latest checkpoint."""
        call, found = self.once.match(call, digest) if once and self.once else (call, self.unused.pop(call, None))
        if found is None and self.unused and any(self._twins(call, digest)):
            self._suspect.add(call[0])
        return call, found

    def goes_past(self, seq: int, task: str) -> bool:
        """Did the code that made this history go on, in this task, from where replay now is?

        Any later event of the run's own shows that. In a fork, a sibling's doesn't: this task may have been cut.
        """
        if self._last_in is None:
            self._last_in = {}
            for at, path, _, _, status, *_ in self.outline:
                if at <= self.last_loaded and status != PATCH and at not in self.heritage.survivors:
                    self._last_in |= {("under", each): at for each in paths_to(path)} | {("in", path): at}
        last = self._last_in.get(("under", ""), 0)
        if last < first_seq(self._claim.generation):
            relatives = [("under", task), *(("in", path) for path in paths_to(task))]
            last = max(self._last_in.get(each, 0) for each in relatives)
        return last > seq

    def unasked(self) -> list[Checkpoint]:
        return sorted({*self.unused.values(), *(self.once.all_unasked() if self.once else ())})

    def changed(self, recorded: Checkpoint, digest: int) -> ReplayMismatch | None:
        """The error for a call whose arguments aren't the recorded call's."""
        if recorded.digest in (digest, None) or recorded.seq < self._claim.trusted_below:
            return None
        return ReplayMismatch(
            f"In workflow {self._claim.id!r}, {describe(recorded.call)} has other arguments than when it was "
            f"recorded: their digest was {_hex(recorded.digest)} and is now {_hex(digest)}. {_advice(recorded)} "
            "If the code hasn't changed, move clocks, randomness and I/O into steps."
        )

    def shifted(self, call: CallId, digest: int, tasks: "dict[str, WorkflowTask]") -> Mismatch | None:
        """Once replay has gone as far as it can: is this new call an old one that moved to another task?"""
        for twin in self._twins(call, digest):
            is_excused = not twin.once or call in self.heritage.reopened
            if not (is_excused and self._may_yet_be_asked_for(twin, call[0], tasks)):
                return self._moved(twin, call, "with the same arguments")
        return None

    def repeated(self, call: CallId, digest: int) -> Mismatch | None:
        """Once nothing else can go on: may this new `once` call be a success of old, with other arguments?"""
        if not self.once or not (unasked := self.once.any_unasked(call[1])):
            return None
        if (survivor := self.once.standing_for(call)) and (mismatch := self.changed(survivor, digest)):
            return survivor, mismatch
        if self._known_tasks is None:
            paths = {task for _, task, *_ in self.outline} | {task for task, _, _ in self.heritage.reopened}
            self._known_tasks = paths - {""}
        is_in_place = call in self.heritage.reopened or call[0] in self._known_tasks or call[0] == unasked.task
        if (is_in_place and not self.once.have_moved) or self._claim.trusted_below:
            return None
        return self._moved(unasked, call, "with other arguments, and nothing has asked for it")

    def _twins(self, call: CallId, digest: int) -> Iterator[Checkpoint]:
        """Unused checkpoints in other tasks with this name and digest."""
        if self._by_arguments is None:
            self._by_arguments = defaultdict(list)
            for row in self.unused.values():
                if row.status in FINAL and row.kind in WITH_EFFECTS:
                    self._by_arguments[row.name, row.digest].append(row)
        rows = self._by_arguments.get((call[1], digest), [])
        while rows and rows[-1].call not in self.unused:
            rows.pop()
        return (row for row in reversed(rows) if row.task != call[0] and row.call in self.unused)

    def _may_yet_be_asked_for(self, twin: Checkpoint, caller: str, tasks: "dict[str, WorkflowTask]") -> bool:
        """In a fork, a sibling can be held up behind the step that runs again, for instance by a semaphore."""
        path = twin.task
        while path and path not in tasks:
            path = path.rpartition(".")[0]
        is_sibling = bool(path) and not f"{caller}.".startswith(f"{path}.")
        return is_sibling and tasks[path].is_alive and path not in self._suspect

    def _moved(self, twin: Checkpoint, call: CallId, how: str) -> Mismatch:
        return twin, ReplayMismatch(
            f"Workflow {self._claim.id!r} now calls {describe(call)}, but {describe(twin.call)} was recorded {how}: "
            f"the code spawns its tasks differently. Fork on the version that recorded it. Or: {_advice(twin)}"
        )


def _advice(recorded: Checkpoint) -> str:
    if recorded.once and recorded.status == SUCCESS:
        return (
            f"It is a once step that succeeded, so fork with rerun=[{recorded.name!r}] to repeat that one call, "
            "or with results= or trust_checkpoints=True to keep its result."
        )
    return f"Fork with from_step={recorded.name!r} to run it again, or trust_checkpoints=True to keep its result."


def _hex(digest: int | None) -> str:
    return f"{(digest or 0) % 2**64:016x}"
