"""A run's checkpoints, and how a call finds its own."""

from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from forkflow.model.checkpoint import (
    BESIDE,
    ERROR,
    LIGHT_BYTES,
    NOTE,
    OUTLINE,
    PATCH,
    CallId,
    Checkpoint,
    Claim,
    first_seq,
    paths_to,
    weight,
)
from forkflow.model.rules import load_repeats

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall


class History:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self.repeats = load_repeats(claim.repeats) if claim.repeats else {}
        self.outline: list[tuple[Any, ...]] = []
        self.unused: dict[CallId, Checkpoint] = {}  # the last checkpoint of each call that hasn't been made yet
        self.beyond_cut: dict[CallId, Checkpoint] = {}  # likewise
        self.notes: dict[CallId, Checkpoint] = {}
        self.received: list[tuple[str, int]] = []
        self.given_back: set[int] = set()  # messages that only a cancelled receive has taken
        self.spawns: dict[int, int] = {}  # the first seq about each child, by its spawn id
        self.patches: dict[tuple[str, str], bool] = {}  # the answers so far, by task and name
        self.characters = 0  # of all its values
        for row in sorted(claim.checkpoints or ()):
            checkpoint = tuple.__new__(Checkpoint, row)  # the query lists the class's own fields
            call = checkpoint.call
            self.append(checkpoint)
            if checkpoint.is_beyond_cut:
                self.unused.pop(call, None)
                self.beyond_cut[call] = checkpoint
            elif checkpoint.status != NOTE:
                self.unused[call] = checkpoint
            else:
                self.notes[call] = checkpoint
            if checkpoint.message:
                self.received.append((checkpoint.topic or "", checkpoint.message))
        self.last_loaded: int = self.outline[-1][0] if self.outline else 0
        self._first_new = self.next_seq = max(first_seq(claim.generation), self.last_loaded + 1, claim.history_from)
        self._ahead = _BeyondCut(self.beyond_cut) if self.beyond_cut else None
        self._loaded: set[int] | None = None
        self._last_in: dict[tuple[str, str], int] | None = None

    def append(self, checkpoint: Checkpoint) -> None:
        self.outline.append(checkpoint[:OUTLINE])
        if value := checkpoint.value:
            self.characters += len(value)
        if checkpoint.spawn_id:
            self.spawns.setdefault(checkpoint.spawn_id, checkpoint.seq)

    def withdraw(self, checkpoint: Checkpoint) -> None:
        """The database refused it."""
        row = checkpoint[:OUTLINE]
        at = bisect_left(self.outline, checkpoint.seq, key=itemgetter(0))
        # Only a transaction's checkpoint is appended out of order.
        del self.outline[at if self.outline[at : at + 1] == [row] else self.outline.index(row)]

    def has(self, seq: int) -> bool:
        if self._loaded is None:
            self._loaded = {row[0] for row in self.outline}
        return seq >= self._first_new or seq in self._loaded

    @property
    def is_heavy(self) -> bool:
        return weight(len(self.outline), self.characters) > LIGHT_BYTES

    @cached_property
    def outputs(self) -> dict[tuple[CallId, str | None], tuple[int, int | None]]:
        """For each call and stream, the seq at which its latest output began, and the attempt if it is this claim's."""
        outputs: dict[tuple[CallId, str | None], tuple[int, int | None]] = {}
        for row in map(Checkpoint._make, sorted(self._claim.checkpoints or ())):
            if row.status == NOTE and row.kind == "emit" and (row.undoes or (row.call, row.topic) not in outputs):
                outputs[row.call, row.topic] = row.seq, None
        return outputs

    def take_seq(self) -> int:
        self.next_seq += 1
        return self.next_seq - 1

    def match(self, call: "StepCall") -> tuple[CallId, Checkpoint | None]:
        """The id under which a call is recorded, and its last checkpoint."""
        task, _, occurrence = id = call.id
        for name in call.operation.formerly:
            if id not in self.unused and (
                (former := (task, name, occurrence)) in self.unused or former in self.beyond_cut
            ):
                id = former
        if self._ahead is None:
            return id, self.unused.pop(id, None)
        own_id = self._ahead.free_id(id)
        return own_id, self.unused.pop(own_id, None) or self._ahead.take(id, call)

    def goes_past(self, seq: int, task: str) -> bool:
        """Did the code that made this history go on, in this task, from where replay now is?

        Any later event of the run's own shows that. In a fork, a sibling's doesn't: this task may have been cut.
        """
        if self._last_in is None:
            self._last_in = {}
            for row in (Checkpoint(*fields) for fields in self.outline):
                if row.seq <= self.last_loaded and row.status != PATCH and not row.is_beyond_cut:
                    self._last_in |= {("under", each): row.seq for each in paths_to(row.task)} | {
                        ("in", row.task): row.seq
                    }
        last = self._last_in.get(("under", ""), 0)
        if last < first_seq(self._claim.generation):
            relatives = [("under", task), *(("in", path) for path in paths_to(task))]
            last = max(self._last_in.get(each, 0) for each in relatives)
        return last > seq

    def last_failure(self) -> str | None:
        """The step that last failed in this run, if one has."""
        own = (Checkpoint(*row) for row in reversed(self.outline) if row[0] >= first_seq(self._claim.generation))
        return next((row.name for row in own if row.status == ERROR), None)

    def unasked(self) -> list[Checkpoint]:
        return sorted([*self.unused.values(), *self.beyond_cut.values()])


class _BeyondCut:
    """Results that a fork holds for calls after its cut, which may come in another order.

    They are supplied ones, and the effects of forks that were made before there was a ledger.
    """

    def __init__(self, rows: dict[CallId, Checkpoint]) -> None:
        self._rows, self._ids = rows, set(rows)
        self._by_identity: defaultdict[tuple[str, int | None], list[Checkpoint]] = defaultdict(list)
        for row in reversed(rows.values()):
            self._by_identity[row.name, _identity(row)].append(row)

    def free_id(self, id: CallId) -> CallId:
        while id in self._ids:
            id = (id[0], id[1], id[2] + BESIDE)
        return id

    def take(self, id: CallId, call: "StepCall") -> Checkpoint | None:
        in_place, effect = self._rows.get(id), call.operation.effect_of(call)
        if effect and effect.unreadable:  # its place says nothing after a cut
            return None
        if effect is None or (in_place and _identity(in_place) in (None, call.digest, effect.identity)):
            return self._rows.pop(id, None)
        for key in [(name, each) for name in effect.step.names for each in (call.digest, effect.identity)]:
            while rows := self._by_identity.get(key):
                if found := self._rows.pop(rows.pop().call, None):
                    return found
        return None


def _identity(row: Checkpoint) -> int | None:
    return row.effect if row.digest is None else row.digest
