"""The ledger's records, and the rule that says what a call of an effect may do. Pure: no database.

A ledger has one entry for each effect in a tree. An entry is *claimed* by the call that last asked for it. A fork
*releases* the entries of the calls that it drops, and so does a workflow that stops waiting for a result. A call takes
the released entry that has its identity. While another entry that happened is still released, no new effect begins.
"""

from collections.abc import Callable, Iterable
from enum import Enum, StrEnum, auto
from math import inf
from typing import NamedTuple

from forkflow.model.checkpoint import CallId
from forkflow.model.status import EffectState
from forkflow.values.digest import digest_without_floats


def call_number(call: CallId) -> int:
    """How an entry names the call that claims it. Workers and forks must agree on this."""
    return digest_without_floats(call)


class Ruling(StrEnum):
    """What an operator said of an entry when forking."""

    RERUN = "RERUN"  # it may run again: under a new key if it was DONE, else under its own
    UNDONE = "UNDONE"
    WAIVED = "WAIVED"  # it happened, and needn't be asked for
    UNSURE = "UNSURE"  # the same, but it may have been undone or replaced, so its result goes to no call unasked
    SUSPECT = "SUSPECT"  # its result goes to no call unasked, and it must still be asked for


class Entry(NamedTuple):
    identity: int
    key: str  # the idempotency key
    step: str
    state: str
    ruling: str | None
    digest: int | None
    arguments: str | None  # None if it is older than the ledger
    undoes: str | None  # the key of the entry that it reverses
    lineage: int  # these three say which call claims it, or last did
    call: int
    seq: int
    is_released: bool
    is_under_way: bool  # a live workflow is attempting or verifying it
    revision: int
    workflow_id: str
    result: str | None
    is_supplied: bool
    made_by: int  # the key of the run that last attempted it. Keys grow with time.
    dropped_by: int | None  # if it isn't in force: the key of the first fork that went on without it

    @property
    def is_spent(self) -> bool:
        """It is history: a call with its identity is a new effect."""
        was_repeated = self.state == EffectState.DONE and self.ruling == Ruling.RERUN
        return was_repeated or EffectState.UNDONE in (self.state, self.ruling)

    @property
    def has_failed(self) -> bool:
        return self.state == EffectState.FAILED or (self.state != EffectState.DONE and self.ruling == Ruling.RERUN)


class Question(NamedTuple):
    """A call of an effect, as the ledger is asked about it."""

    root: int
    lineage: int
    call: int
    seq: int | None  # of its latest checkpoint
    identity: int
    digest: int
    key: str  # that it would have as a new effect
    steps: str  # its step's names, as JSON
    once_per: str | None
    undoes: str | None
    once_per_steps: str | None  # for a `once_per` call: the app's, as a JSON object of their paths by name
    is_readable: bool = True  # every argument that identifies it
    is_branch: bool = False


class Answer(NamedTuple):
    matches: list[Entry]  # with its identity or its key, and the one that it already claims
    unclaimed: list[Entry]  # the latest of those that keep a new effect from beginning


class Undoable(NamedTuple):
    identity: int
    key: str
    state: str
    lineage: int
    seq: int
    identity_values: str | None
    result: str | None
    made_by: int


class Change(NamedTuple):
    """Commits with a checkpoint. If the database refuses it, that checkpoint isn't written either."""

    run: int
    token: int
    seq: int
    root: int
    lineage: int
    condition: str | None = None
    identity: int | None = None
    key: str | None = None
    state: str | None = None  # None for a plain step, which can only undo
    revision: int | None = None
    is_attempt: bool | None = None  # as opposed to taking over what another call did
    undoes: str | None = None
    undone_identity: int | None = None  # set when the entry `undoes` becomes UNDONE
    call: int | None = None  # the rest are left out of a call's change to its own entry
    step: str | None = None
    digest: int | None = None
    arguments: str | None = None
    once_per: str | None = None
    identity_values: str | None = None


class Condition(StrEnum):
    """When the database accepts a change."""

    CLEAR = "CLEAR"  # the tree has no released entry, and this key is new or FAILED. Most calls need no more.
    AS_READ = "AS_READ"  # the entry still has this revision or, without one, doesn't exist
    OWN = "OWN"  # always: this call made the entry's last change


class Action(Enum):
    ATTEMPT = auto()  # as a new effect, or as a new try of the entry
    REUSE = auto()
    SETTLE = auto()  # the entry is in doubt, and this call is the one to find out
    WAIT = auto()  # for another call's attempt
    OTHER_ARGUMENTS = auto()  # the rest stop the workflow
    OTHERS_DOUBT = auto()
    UNCLAIMED = auto()


def decide(
    question: Question,
    answer: Answer,
    is_in_history: Callable[[int], bool],
    *,
    is_trusted: bool = False,
    since: float = 0,
) -> tuple[Action, Entry | None]:
    """`is_in_history` says whether the calling workflow has the checkpoint with a seq.

    What was made by a run before the one with the key `since` holds no new effect back.
    """

    def is_own(entry: Entry) -> bool:
        return (entry.lineage, entry.call, entry.seq) == (question.lineage, question.call, question.seq)

    def is_free(entry: Entry) -> bool:
        return entry.is_released or (entry.lineage == question.lineage and not is_in_history(entry.seq))

    def is_in_place(entry: Entry) -> bool:
        return (entry.lineage, entry.call) == (question.lineage, question.call)

    def preference(entry: Entry) -> tuple[object, ...]:
        is_elsewhere = entry.lineage != question.lineage
        return (
            not is_own(entry),
            entry.has_failed,
            entry.digest != question.digest,
            is_elsewhere,
            not is_in_place(entry),
        )

    def has_identity(entry: Entry) -> bool:
        is_same = entry.identity in (question.identity, question.digest) or entry.key == question.key
        return is_same and (is_readable or is_in_place(entry))

    is_readable = question.is_readable
    live = _live(question, answer.matches)
    matches = [each for each in live if has_identity(each) or (is_own(each) and not each.has_failed)]
    # Two calls with the same arguments are two effects, unless `once_per` says that they are one.
    entry = min(
        (each for each in matches if question.once_per or is_own(each) or is_free(each)), key=preference, default=None
    )
    if entry and not entry.has_failed and (is_readable or is_own(entry)):
        if entry.state != EffectState.DONE:
            if is_own(entry) or (is_free(entry) and not entry.is_under_way and entry.digest == question.digest):
                return Action.SETTLE, entry
            return Action.WAIT if entry.is_under_way else Action.OTHERS_DOUBT, entry
        is_accepted = is_trusted and (bool(question.once_per) or entry.digest == question.digest)
        is_same = entry.digest == question.digest and entry.ruling not in (Ruling.UNSURE, Ruling.SUSPECT)
        return Action.REUSE if is_same or is_accepted else Action.OTHER_ARGUMENTS, entry

    failed = entry if entry and entry.has_failed else None
    # A new try is known not to have happened, unless a fork has done it in another way since dropping the last try.
    tries = [each for each in answer.matches if has_identity(each) and (each.has_failed or each.is_spent)]
    dropped = (each.dropped_by or inf for each in tries if is_readable or is_own(each))
    since = max([since, *dropped])
    unclaimed = [each for each in answer.unclaimed if each.made_by >= since and not (failed and each.key == failed.key)]
    if unclaimed:
        return Action.UNCLAIMED, min(
            unclaimed, key=lambda each: (not is_in_place(each), each.step not in question.steps)
        )
    return Action.ATTEMPT, failed


def _live(question: Question, entries: Iterable[Entry]) -> Iterable[Entry]:
    """An undo is about one effect. Undoing its repeat is another matter, even with the same arguments."""
    return (each for each in entries if not each.is_spent and question.undoes in (None, each.undoes or question.undoes))
