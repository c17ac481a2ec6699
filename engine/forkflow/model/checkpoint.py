"""What is recorded about a run."""

from typing import Any, Final, NamedTuple, TypeAlias

import orjson

from forkflow.values.causes import cause_of
from forkflow.values.exceptions import dump_exception

# A call is its task's path, the step's name, and how many calls of that name the task made before.
CallId: TypeAlias = tuple[str, str, int]

BESIDE = 1_000_000  # added to a call's occurrence when a result beyond the cut has its id

SUCCESS: Final = "SUCCESS"
ERROR: Final = "ERROR"
CANCELLED: Final = "CANCELLED"
UNKNOWN: Final = "UNKNOWN"
STARTED: Final = "STARTED"  # a `once` step is about to make an attempt
RETRYING: Final = "RETRYING"  # an attempt failed, and another follows
WAITING: Final = "WAITING"  # a sleep, receive or wait for a child began
TIMER: Final = "TIMER"  # an asyncio timer of the workflow's own code fired
PATCH: Final = "PATCH"  # `patched` answered True
STOPPED: Final = "STOPPED"  # the ledger didn't let an effect begin
NOTE: Final = "NOTE"  # a step published or emitted a value, or the engine noted a timer's deadline or a STOP

CONTINUED: Final = "CONTINUED"  # only as an outcome, which the worker turns into a fresh history
TIMED_OUT: Final = "TIMED_OUT"  # this or CANCELLED is why a workflow is asked to stop
STOP: Final[CallId] = ("", "\tstop", 0)  # the note that marks where it saw CancelledError
DEADLINE: Final = "deadline"  # the kind of the note that says when an asyncio timer is due

FINAL = frozenset({SUCCESS, ERROR, CANCELLED})
ASIDES = frozenset({TIMER, PATCH, NOTE})  # these don't say how a call stands
IN_DOUBT = frozenset({STARTED, UNKNOWN})
WITH_EFFECTS = frozenset({None, "transaction", "child", "spawn", "send"})  # the kinds that act on the world

NOTHING, ELSEWHERE = 0, -1  # what a step undid: no effect, or one outside this workflow and its descendants

LIGHT_BYTES = 2**16  # an input or a history up to this size comes with its claim


def weight(checkpoints: int, characters: int) -> int:
    """Roughly the bytes that a history takes when it is loaded."""
    return 400 * checkpoints + characters


def first_seq(generation: int) -> int:
    """Sequence numbers order a lineage's checkpoints: the high half counts forks, and the low half checkpoints."""
    return (generation << 32) + 1


class Checkpoint(NamedTuple):
    """One immutable record. A call may have several, and the last says how it stands."""

    seq: int
    task: str
    name: str
    occurrence: int
    status: str
    once: bool
    began_after: int  # the latest seq that the workflow had seen when the call began
    within: str | None  # the tasks that awaited it, outermost first, as "label@seq when spawned/..."
    reacts_to: int | None  # the failure that it was handling or, if CANCELLED, what cancelled it
    kind: str | None = None  # None for a plain step
    spawn_id: int | None = None  # of the child that it concerns
    # The seq of the call that it undid, NOTHING or ELSEWHERE. None if it doesn't say.
    # For a stream's item, the seq at which the output that it replaces began.
    undoes: int | None = None
    is_beyond_cut: bool | None = (
        None  # a result that lies ahead of a fork, which may ask for it at any point or not at all
    )
    effect: int | None = None  # its identity in the ledger
    attempt: int = 0
    digest: int | None = None  # of the arguments; None where an operator supplied the result
    value: str | None = None  # the result or the exception
    age: float = 0.0  # seconds: since it began when written, since it ended when read
    topic: str | None = None  # of a message, published value or stream, or a child's id
    message: int | None = None  # the number of the message that it received
    marks: int | None = None  # of the single arguments; see values/digest.py
    is_reused: bool | None = None  # its result came from the ledger

    @property
    def call(self) -> CallId:
        return self[1:4]

    @property
    def may_hold_effects(self) -> bool:
        """It is an effect that may have happened, or a child."""
        return (self.once and self.status in (SUCCESS, STARTED, UNKNOWN)) or self.spawn_id is not None


OUTLINE: Final = 13  # this many leading fields decide where a fork cuts


def paths_to(task: str) -> list[str]:
    """A task's path and those of its ancestors, from the workflow's first task down."""
    labels = task.split(".") if task else []
    return [".".join(labels[:depth]) for depth in range(len(labels) + 1)]


def describe(call: CallId) -> str:
    task, name, occurrence = call[0], call[1], call[2] % BESIDE
    details = [f"call {occurrence + 1}"] * bool(occurrence) + [f"task {task}"] * bool(task)
    return f"step {name!r}" + (f" ({', '.join(details)})" if details else "")


class Claim(NamedTuple):
    """A workflow that a worker holds, with all that it needs for replay."""

    run: int  # the primary key of its row
    token: int
    id: str
    workflow: str
    input: str | None  # None until a large workflow is loaded
    root: int  # the key of the first workflow of its tree
    root_id: str | None  # None unless it is a child
    lineage: int  # the key of the first workflow of its lineage
    mailbox: int
    generation: int
    request: int | None  # that forked it
    is_branch: bool
    is_child: bool
    in_bulk: bool
    held_by: int | None
    hold_before: str | None  # the step at which that recovery parks it
    trusted_below: int  # checkpoints before this seq are reused even if their arguments changed
    input_since: int  # checkpoints before this seq were made with another input
    repeats: str | None  # see rules.py
    allow_new: str | None  # the names of steps, as JSON
    crashes: int
    claimed_at: float  # times are the database's, in seconds since the epoch
    deadline: float | None
    checkpoints: list[tuple[Any, ...]] | None
    trace: str | None = None
    is_from_format_1: bool = False  # its lineage began before the upgrade
    stop_reason: str | None = None
    continued: int = 0  # how many histories came before this one
    history_from: int = 0
    fair_key: str | None = None
    attributes: str | None = None
    first_attributes: str | None = None  # None unless they have changed since its history began


class Verdict(NamedTuple):
    """Sequence numbers of checkpoints, stored with a failed workflow."""

    fatal: tuple[int, ...] = ()  # their errors ended the workflow
    cleanup: tuple[int, ...] = ()  # called while the final exception was on its way out
    mismatched: tuple[int, ...] = ()  # didn't fit the code

    def dump(self) -> str | None:
        return orjson.dumps(tuple(self)).decode() if any(self) else None

    @classmethod
    def load(cls, stored: str | None) -> "Verdict":
        return cls(*map(tuple, orjson.loads(stored))) if stored else cls()


class Outcome(NamedTuple):
    """How a claim ends. PENDING gives the workflow back to the queue."""

    status: str
    result: str | None = None
    error: str | None = None
    failed_step: str | None = None
    blame: str | None = None  # a Verdict, as JSON
    shape: int | None = None  # equal for workflows that a fork would cut alike
    cause: int | None = None
    wake_at: float | None = None  # these three are for WAITING; see the store's wake.sql
    signals_seen: int | None = None
    wake_delay: float | None = None
    is_heavy: bool | None = None
    trace: str | None = None
    stop_reason: str | None = None  # as far as the worker knew


def failure(error: BaseException) -> Outcome:
    """The outcome for an error that no step is to blame for."""
    stored = dump_exception(error)
    return Outcome(ERROR, error=stored, cause=cause_of(stored, None))


RELEASED = Outcome("PENDING")
