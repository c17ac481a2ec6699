"""The ledger's records, and the rule that says what a call of an effect may do. Pure: no database.

A ledger has one entry for each effect in a tree. An entry is *claimed* by the call that last asked for it. A fork
*releases* the entries of the calls that it drops, and so does a workflow that stops waiting for a result. A call takes
the released entry that has its identity. While another entry that happened is still released, no new effect begins.
"""

from collections.abc import Callable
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

    def is_in_place_of(self, entry: Entry) -> bool:
        return (entry.lineage, entry.call) == (self.lineage, self.call)

    def owns(self, entry: Entry) -> bool:
        """This call's latest checkpoint made the entry's last change."""
        return self.is_in_place_of(entry) and entry.seq == self.seq

    def has_identity_of(self, entry: Entry) -> bool:
        is_same = entry.identity in (self.identity, self.digest) or entry.key == self.key
        return is_same and (self.is_readable or self.is_in_place_of(entry))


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


class LedgerChange(NamedTuple):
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

    def is_free(entry: Entry) -> bool:
        return entry.is_released or (entry.lineage == question.lineage and not is_in_history(entry.seq))

    entry = _entry_of(question, answer.matches, is_free)
    if entry and not entry.has_failed and (question.is_readable or question.owns(entry)):
        if entry.state == EffectState.DONE:
            return _after_success(question, entry, is_trusted), entry
        return _in_doubt(question, entry, is_free(entry)), entry
    failed = entry if entry and entry.has_failed else None
    if obstacle := _obstacle(question, answer, failed, since):
        return Action.UNCLAIMED, obstacle
    return Action.ATTEMPT, failed


def _entry_of(question: Question, matches: list[Entry], is_free: Callable[[Entry], bool]) -> Entry | None:
    """The entry that stands for this call's effect, if the ledger has one."""

    def may_be_it(entry: Entry) -> bool:
        # An undo is about one effect. Undoing its repeat is another matter, even with the same arguments.
        if entry.is_spent or question.undoes not in (None, entry.undoes or question.undoes):
            return False
        if question.owns(entry):
            return question.has_identity_of(entry) or not entry.has_failed
        # Two calls with the same arguments are two effects, unless `once_per` says that they are one.
        return question.has_identity_of(entry) and (bool(question.once_per) or is_free(entry))

    def distance(entry: Entry) -> tuple[bool, ...]:
        return (
            not question.owns(entry),
            entry.has_failed,
            entry.digest != question.digest,
            entry.lineage != question.lineage,
            not question.is_in_place_of(entry),
        )

    return min(filter(may_be_it, matches), key=distance, default=None)


def _after_success(question: Question, entry: Entry, is_trusted: bool) -> Action:
    has_same_arguments = entry.digest == question.digest
    if is_trusted and (question.once_per or has_same_arguments):
        return Action.REUSE
    is_reliable = entry.ruling not in (Ruling.UNSURE, Ruling.SUSPECT)
    return Action.REUSE if has_same_arguments and is_reliable else Action.OTHER_ARGUMENTS


def _in_doubt(question: Question, entry: Entry, is_free: bool) -> Action:
    if question.owns(entry):
        return Action.SETTLE
    if entry.is_under_way:
        return Action.WAIT
    return Action.SETTLE if is_free and entry.digest == question.digest else Action.OTHERS_DOUBT


def _obstacle(question: Question, answer: Answer, failed: Entry | None, since: float) -> Entry | None:
    """The unclaimed effect that this call may be a repeat of. Of several, the one that is most like it."""
    # A new try is known not to have happened, unless a fork has done it in another way since dropping the last try.
    for entry in answer.matches:
        is_earlier_try = question.has_identity_of(entry) and (entry.has_failed or entry.is_spent)
        if is_earlier_try and (question.is_readable or question.owns(entry)):
            since = max(since, entry.dropped_by or inf)
    return min(
        (each for each in answer.unclaimed if each.made_by >= since and not (failed and each.key == failed.key)),
        key=lambda each: (not question.is_in_place_of(each), each.step not in question.steps),
        default=None,
    )
