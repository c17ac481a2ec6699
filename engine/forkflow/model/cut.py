"""Decides which checkpoints a fork keeps, and refuses a fork that isn't safe. Pure: no database.

The cut says only what runs again. Whether an effect among that repeats is for the ledger to say.
"""

from collections.abc import Callable, Collection, Iterable
from enum import IntEnum
from typing import NamedTuple, TypeVar

from forkflow.model import refusals
from forkflow.model.causality import timers_to_keep, with_consequences
from forkflow.model.checkpoint import (
    ASIDES,
    CANCELLED,
    DEADLINE,
    ELSEWHERE,
    ERROR,
    FINAL,
    IN_DOUBT,
    NOTE,
    NOTHING,
    PATCH,
    RETRYING,
    STOP,
    STOPPED,
    SUCCESS,
    TIMER,
    WAITING,
    WITH_EFFECTS,
    CallId,
    Checkpoint,
    Verdict,
)
from forkflow.model.ledger import Ruling
from forkflow.model.rules import BY_POSITION, Rules

Call = TypeVar("Call")

_FAILED = (ERROR, CANCELLED)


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


def narrowest(reruns: dict[Call, Rerun], step_of: Callable[[Call], object]) -> dict[Call, Rerun]:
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


def cut(source: Source, rules: Rules, supplied_steps: Collection[str] = ()) -> Cut:
    return _Cutter(source, rules, supplied_steps).cut()


class _Cutter:
    def __init__(self, source: Source, rules: Rules, supplied_steps: Collection[str]) -> None:
        self.source, self.rules = source, rules
        latest = {row.call: row for row in source.rows if row.status not in ASIDES}
        self.calls = sorted(latest.values())  # each as its last checkpoint, so a call's index is its position
        self.call_at = {row.seq: latest.get(row.call, row) for row in source.rows}
        self.fatal, self.cleanup, self.mismatched = ({self.call_at[seq] for seq in seqs} for seqs in source.verdict)
        self.stopped = self._after_stop()
        self.cleanup |= {row for row in self.stopped if row.status != CANCELLED}
        self.fatal |= {row for row in self.stopped if row.status == CANCELLED}
        self.unknown = {row for row in self.calls if row.status in IN_DOUBT}
        # A fork of an ancestor has ruled on these, or another call has taken their entries over.
        self.settled = {
            row for row in self.unknown if row.once and source.doubts is not None and row.seq not in source.doubts
        }
        self.supplied = dict(sorted((self._call_to_supply(key), key) for key in supplied_steps))

    def cut(self) -> Cut:
        rules = self.rules
        undone = self._named_as_undone()
        targets, to_verify = self._targets(undone)
        dropped, later, reversed_calls = self._drop(targets)
        followers = self._followers(dropped, targets)
        undeclared = {row for row in followers if row.undoes is None}
        if not rules.branch:
            self._refuse_unknown(to_verify - dropped)
        if not rules.undone:
            self._refuse_compensated(undeclared, dropped)
        if not rules.branch:
            self._refuse_kept_effects(undone | reversed_calls)

        reruns = self._reruns(dropped - self.supplied.keys() - undone - reversed_calls)
        kept = self._kept(dropped, later, resumed=self._resumed_waits(dropped - later - undone - reversed_calls))
        on_followers = self._on_followers(followers, dropped)
        rulings = on_followers | dict.fromkeys(undone, Ruling.UNDONE)
        return Cut(
            kept,
            dropped,
            {row._replace(is_beyond_cut=row in later): key for row, key in self.supplied.items()},
            {} if rules.branch else {row: ruling for row, ruling in rulings.items() if row.once},
            {} if rules.branch else {row: meaning for row, meaning in reruns.items() if row.once},
            {} if rules.branch else self._by_position((reruns.keys() & self.unknown) - self.settled),
            self._repeats(reruns.keys() | undone),
            self._children(
                kept,
                dropped,
                undone | reversed_calls,
                {row.spawn_id: ruling for row, ruling in on_followers.items() if row.spawn_id},
            ),
            {row.name for row in dropped if row.status == SUCCESS and row.undoes == ELSEWHERE},
        )

    # Where to cut

    def _after_stop(self) -> set[Checkpoint]:
        """What a cancellation or timeout interrupted, and the clean-up. A fork isn't stopped, so it keeps none."""
        if (stop := next((row.seq for row in self.source.rows if row.call == STOP), None)) is None:
            return set()
        return {row for row in self.calls if row.began_after >= stop or (row.status == CANCELLED and row.seq > stop)}

    def _targets(self, undone: set[Checkpoint]) -> tuple[set[Checkpoint], set[Checkpoint]]:
        """The calls to cut at, and those in doubt that stay for the fork to verify."""
        rules = self.rules
        answered = {row for row in self.unknown | self.mismatched if self._may_rerun(row)} | self.supplied.keys()
        to_verify = {
            row
            for row in self.unknown - answered
            if (row.name in self.source.verifiable or row.kind == "send") and not rules.branch
        }
        return (self._asked_for() | answered | self.unknown | self.stopped | undone) - to_verify, to_verify

    def _may_rerun(self, row: Checkpoint) -> bool:
        return row.name in self.rules.rerun or row in self.settled

    def _asked_for(self) -> set[Checkpoint]:
        step, failures = self.rules.from_step, self.fatal | self.unknown
        if step is None:
            return failures
        if isinstance(step, int):
            return {self._call_at(step)} if step else set(self.calls)
        named = {row for row in self.calls if row.name == step}
        if not named and step != self.source.failed_step:
            raise refusals.never_reached(step, self.calls)
        failed = named & (failures | self.mismatched)
        # A step that a workflow's timeout cut off has no checkpoint, and its earlier calls are good.
        return failed if not self.rules.every_call and (failed or step == self.source.failed_step) else named

    def _drop(self, targets: set[Checkpoint]) -> tuple[set[Checkpoint], set[Checkpoint], set[Checkpoint]]:
        """All the calls that go; those of them that followed another; and those that go because they were undone."""
        reversed_calls: set[Checkpoint] = set()
        while True:
            dropped, later = with_consequences(targets | reversed_calls, self.calls)
            if self.cleanup and (not self.fatal or self.fatal & dropped):
                dropped, later = with_consequences(targets | reversed_calls | self.cleanup, self.calls)
            undone = {self.call_at.get(row.undoes or 0) for row in dropped if row.status == SUCCESS}
            if not (more := set(filter(None, undone)) - reversed_calls):
                break
            reversed_calls |= more
        afresh = (STOPPED,) if self.source.keeps_attempts else (RETRYING, STOPPED)
        unfinished = {row for row in self.calls if row.status in afresh or (row.once and row.status == WAITING)}
        return dropped | unfinished, later, reversed_calls

    def _call_to_supply(self, key: str) -> Checkpoint:
        if key.startswith(BY_POSITION):
            return self._call_at(int(key))
        named = [row for row in self.calls if row.name == key and row.kind != "spawn"]
        in_doubt = [row for row in named if row in self.unknown or row in self.mismatched]
        candidates = in_doubt or [row for row in named if row in self.fatal] or named
        if not candidates:
            raise refusals.never_reached(key, self.calls)
        if len(candidates) > 1:
            raise refusals.ambiguous_result(key, self._positions(candidates))
        return candidates[0]

    def _named_as_undone(self) -> set[Checkpoint]:
        """For an effect in a child, it is the call that spawned that child."""
        undone = set()
        for step in self.rules.undone:
            if isinstance(step, int):
                undone.add(self._call_at(step))
                continue
            own = [row for row in self.calls if row.name == step and row.status == SUCCESS]
            below = [effect.spawn_id for effect in self.source.child_effects if effect.step == step]
            if not own and not below and not self.source.is_descendant:
                raise refusals.never_succeeded(step, self.calls)
            if len(own) + len(below) > 1 and not self.rules.every_call:
                raise refusals.ambiguous_undone(step, len(own) + len(below), self._positions(own))
            undone |= {*own, *(row for row in self.calls if row.spawn_id in below and row.kind != "cancel")}
        return undone

    def _call_at(self, position: int) -> Checkpoint:
        if position >= len(self.calls):
            raise refusals.no_such_position(position, len(self.calls))
        return self.calls[position]

    def _positions(self, rows: Iterable[Checkpoint]) -> list[int]:
        return list(self._by_position(set(rows)))

    def _by_position(self, rows: set[Checkpoint]) -> dict[int, Checkpoint]:
        return {position: row for position, row in enumerate(self.calls) if row in rows}

    # Whether that is safe

    def _followers(self, dropped: set[Checkpoint], targets: set[Checkpoint]) -> set[Checkpoint]:
        """Dropped work that followed a failure. Unless it says what it undid, it may have undone anything."""
        after_failure = self.cleanup | with_consequences((self.fatal | self.unknown) & dropped, self.calls)[1]
        after_failure |= {row for row in dropped if self.call_at.get(row.reacts_to or 0) in dropped}
        after_failure |= self._after_handled_errors(dropped) - targets
        after_failure |= self._possible_fallbacks(dropped)
        return {
            row
            for row in (after_failure & dropped) - self.supplied.keys() - self.mismatched
            if row.kind in WITH_EFFECTS and row.undoes in (None, NOTHING)
            if row.status == SUCCESS or (row.status == WAITING and not row.once)
        }

    def _after_handled_errors(self, dropped: set[Checkpoint]) -> set[Checkpoint]:
        """What followed an error that the workflow handled, if another step's effect had happened by then."""
        handled = {row for row in dropped if row.status == ERROR}
        effects = [row for row in self.calls if row.once and row.status == SUCCESS and row.kind != "send"]
        first_effects = {row.name: row.seq for row in reversed(effects)}
        return {
            row
            for row in (with_consequences(handled, self.calls)[1] if first_effects else ())
            if any(name != row.name and seq <= row.began_after for name, seq in first_effects.items())
        }

    def _possible_fallbacks(self, dropped: set[Checkpoint]) -> set[Checkpoint]:
        """Effects and children that followed another's failure. They may have done what the fork would try again."""
        failed = {row for row in dropped if row.status == ERROR and (row.once or row.spawn_id)}
        return {
            row
            for name in {row.name for row in failed}
            for row in with_consequences({row for row in failed if row.name == name}, self.calls)[1]
            if row.name != name and (row.once or row.spawn_id)
        }

    def _refuse_unknown(self, to_verify: set[Checkpoint]) -> None:
        unsettled = {row for row in self.unknown - to_verify - self.supplied.keys() if not self._may_rerun(row)}
        if unsettled:
            row = min(unsettled)
            is_only = sum(other.name == row.name for other in self.unknown) == 1
            raise refusals.outcome_unknown(row, row.name if is_only else self.calls.index(row))

    def _refuse_kept_effects(self, undone: set[Checkpoint]) -> None:
        """Whoever names a step expects it to run."""
        named = self._asked_for() if self.rules.from_step else set()
        kept = {
            row for row in named - undone - self.mismatched - self.supplied.keys() if row.once and row.status == SUCCESS
        }
        if named and named == kept and min(named).name not in self.rules.rerun:
            after = min(self._positions(named)) + 1
            following = [
                (position, row) for position, row in enumerate(self.calls) if position >= after and not row.once
            ]
            raise refusals.effect_kept(min(named).name, len(named), following[0][0] if following else None)

    def _refuse_compensated(self, followers: set[Checkpoint], dropped: set[Checkpoint]) -> None:
        if names := sorted({row.name for row in followers}.difference(self.rules.discard)):
            first = min(row.seq for row in followers)
            earlier = [row for row in self.calls if row.seq < first and row.status == SUCCESS and row.kind != "send"]
            effects = [row.name for row in earlier if row.once] + [effect.step for effect in self.source.child_effects]
            failed = {row.name for row in dropped if row.status in _FAILED and (row.once or row.spawn_id)}
            # The ledger can't tell that one effect was a fallback for another.
            may_stand_in = any(row.may_hold_effects and failed - {row.name} for row in followers)
            undoable = effects or [row.name for row in earlier if row.kind is None]
            raise refusals.compensated(names, undoable, may_stand_in=may_stand_in)

    # What the fork gets

    def _on_followers(self, followers: set[Checkpoint], dropped: set[Checkpoint]) -> dict[Checkpoint, Ruling]:
        """The fork needn't ask for what a handler did, unless that was another try of the step that failed."""
        failed = {row.name for row in dropped if row.status in _FAILED}
        rulings = {}
        for row in followers:
            may_have_undone = self.rules.undone and row.undoes is None and row.name not in self.rules.discard
            if (row in self.cleanup or self.call_at.get(row.reacts_to or 0) in dropped) and row.name not in failed:
                rulings[row] = Ruling.UNSURE if may_have_undone else Ruling.WAIVED
            elif may_have_undone:
                rulings[row] = Ruling.SUSPECT
        return rulings

    def _reruns(self, dropped: set[Checkpoint]) -> dict[Checkpoint, Rerun]:
        meanings = (
            {row: Rerun.SUCCEEDED for row in dropped if row.status == SUCCESS}
            | dict.fromkeys(dropped & self.mismatched, Rerun.MISMATCHED)
            | dict.fromkeys(dropped & self.unknown, Rerun.IN_DOUBT)
        )
        return narrowest(
            {row: each for row, each in meanings.items() if row.name in self.rules.rerun}, lambda row: row.name
        )

    def _resumed_waits(self, first_dropped: set[Checkpoint]) -> set[Checkpoint]:
        """A wait for a child that failed goes on waiting, now for that child's fork. So does one that was stopped."""
        rules = self.rules
        if rules.branch or rules.from_step == 0 or (rules.every_call and (rules.from_step or rules.undone)):
            return set()
        stopped = self.stopped - self.cleanup - (set() if rules.from_step is None else self._asked_for())
        return {
            row
            for row in first_dropped - self.supplied.keys()
            if (row.kind == "child" and row.status in _FAILED) or (row in stopped and row.kind in ("sleep", "receive"))
        }

    def _kept(self, dropped: set[Checkpoint], later: set[Checkpoint], resumed: set[Checkpoint]) -> list[Checkpoint]:
        replayed = [row for row in self.calls if row not in dropped]
        replayed += [row._replace(status=SUCCESS) for row in self.supplied if row not in later]
        timers = timers_to_keep(self.source.rows, replayed, dropped)

        # A fork that only moves a live workflow keeps its deadlines. Any other gets the whole time again.
        is_move = not self.source.has_failed and all(row.status == RETRYING for row in dropped)

        def is_kept(row: Checkpoint) -> bool:
            if row.kind == DEADLINE:
                return is_move
            if row.status in (TIMER, PATCH):
                return row.status == PATCH or row.seq in timers
            call = self.call_at[row.seq]
            return call.status != NOTE and (call not in dropped or (row.status == WAITING and call in resumed))

        return list(filter(is_kept, self.source.rows))

    def _repeats(self, repeated: set[Checkpoint]) -> dict[CallId, int]:
        """A plain step that is repeated on purpose gets a new key. The ledger does that for effects."""
        before = self.source.repeats
        return before | {
            row.call: before.get(row.call, 0) + 1 for row in repeated if row.status == SUCCESS and not row.once
        }

    def _children(
        self, kept: list[Checkpoint], dropped: set[Checkpoint], undone: set[Checkpoint], rulings: dict[int, Ruling]
    ) -> ChildrenAtCut:
        if self.rules.branch:
            return ChildrenAtCut(set(), set(), set(), set(), {})
        inherited = {row.spawn_id for row in (*kept, *self.supplied) if row.spawn_id}
        ended = [row for row in kept if row.kind != "spawn" and row.status in FINAL]
        settled = {row.spawn_id for row in (*ended, *self.supplied) if row.spawn_id}
        awaited_again = {row.spawn_id for row in dropped}
        repair = {child for child in inherited - settled if self.source.has_failed or child in awaited_again}
        restart = {row.spawn_id for row in self.source.rows if row.spawn_id} - inherited
        failed = {row.spawn_id for row in (*ended, *self.supplied) if row.spawn_id and row.status != SUCCESS}
        return ChildrenAtCut(
            repair, restart, restart | failed, {row.spawn_id for row in undone if row.spawn_id}, rulings
        )
