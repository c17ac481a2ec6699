"""What the cut is given, and what it gives."""

from collections.abc import Callable, Collection
from enum import IntEnum
from typing import NamedTuple, TypeVar

from forkflow.model.checkpoint import SUCCESS, CallId, Checkpoint, Verdict
from forkflow.model.ledger import Ruling

T = TypeVar("T")


class ChildEffect(NamedTuple):
    """An effect that happened in one of a workflow's children, or further down."""

    spawn_id: int
    step: str


class Source(NamedTuple):
    """The history of the workflow to fork, without its values."""

    rows: list[Checkpoint]  # in order
    verdict: Verdict = Verdict()
    has_failed: bool = True
    failed_step: str | None = None
    repeats: dict[CallId, int] = {}  # noqa: RUF012
    verifiable: Collection[str] = ()  # the steps whose outcome the fork's version can find out by itself
    child_effects: Collection[ChildEffect] = ()
    is_descendant: bool = False  # it is cut as part of an ancestor's fork, whose options may be about others
    doubts: Collection[int] | None = None  # for a child, the seqs that the ledger has in doubt. Others may be settled.
    keeps_attempts: bool = False  # a step that is between two attempts goes on counting and waiting


class ChildrenAtCut(NamedTuple):
    """By spawn id."""

    repair: set[int]  # the fork waits for these again, so they are forked if they have failed
    restart: set[int]  # the fork spawns these anew
    done_with: set[int]  # the fork won't wait for these
    undone: set[int]  # an effect in these was undone
    rulings: dict[int, Ruling]  # on every effect in them


class Rerun(IntEnum):
    """What `rerun` can mean for a step. In a whole tree it means only the first of these that applies."""

    IN_DOUBT = 0  # the call had no effect
    MISMATCHED = 1  # the call that is now in this place may run
    SUCCEEDED = 2  # the call runs a second time

    def ruling(self, row: Checkpoint) -> Ruling:
        # After a mismatch the recorded call may still come.
        return Ruling.WAIVED if self is Rerun.MISMATCHED and row.status == SUCCESS else Ruling.RERUN


def narrowest(reruns: dict[T, Rerun], step_of: Callable[[T], object]) -> dict[T, Rerun]:
    """For each step, only the calls with the first meaning that any of its calls has."""
    first = {step_of(call): meaning for call, meaning in sorted(reruns.items(), key=lambda item: -item[1])}
    return {call: meaning for call, meaning in reruns.items() if meaning == first[step_of(call)]}


class Cut(NamedTuple):
    kept: list[Checkpoint]
    dropped: set[Checkpoint]  # the last checkpoint of each call
    supplied: dict[Checkpoint, str]  # the calls whose results the operator supplies, with their keys in results=
    rulings: dict[Checkpoint, Ruling]
    reruns: dict[Checkpoint, Rerun]  # the effects that `rerun` is about
    denied: dict[int, Checkpoint]  # the calls in doubt that `rerun` says had no effect, by position
    repeats: dict[CallId, int]
    children: ChildrenAtCut
    undoes_elsewhere: set[str]  # dropped steps that reversed an effect outside this workflow and its descendants
