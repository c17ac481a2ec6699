"""Decides which checkpoints a fork keeps, and refuses a fork that isn't safe. Pure: no database."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

import orjson

from forkflow.errors import ForkRefused, suggest
from forkflow.fork.request import Rules
from forkflow.replay.blame import Verdict
from forkflow.replay.checkpoint import (
    CANCELLED,
    RETRYING,
    STARTED,
    SUCCESS,
    TIMER,
    UNKNOWN,
    CallId,
    Checkpoint,
    describe,
)


class SkipReason(StrEnum):
    ALREADY_FORKED = "already_forked"
    NOT_FAILED = "not_failed"
    LIVE = "live"
    BRANCH = "branch"
    WITHDRAWN = "withdrawn"
    IN_RECOVERY = "in_recovery"
    STEP_NOT_REACHED = "step_not_reached"
    OUTCOME_UNKNOWN = "outcome_unknown"
    COMPENSATED = "compensated"
    AMBIGUOUS_RESULT = "ambiguous_result"


class Source(NamedTuple):
    """The history of the workflow to fork, without its values."""

    rows: list[Checkpoint]  # by position
    verdict: Verdict
    failed_step: str | None
    reopened: dict[CallId, int]


class Cut(NamedTuple):
    kept: list[int]  # positions
    supplied: list[Checkpoint]  # the calls whose results the operator supplies
    # Dropped calls that replay should expect again, with how often a success was repeated on purpose.
    # That count is part of the idempotency key, so it is handed down the lineage.
    reopened: dict[CallId, int]

    def kept_as_ranges(self) -> str:
        runs = ([position for _, position in run] for _, run in groupby(enumerate(self.kept), lambda at: at[1] - at[0]))
        return "{" + ",".join(f"[{run[0]},{run[-1]}]" for run in runs) + "}"

    def reopened_as_json(self) -> str | None:
        entries = sorted((*call, repeats) for call, repeats in self.reopened.items())
        return orjson.dumps(entries).decode() if entries else None


def cut(source: Source, rules: Rules, supplied_steps: Collection[str] = ()) -> Cut:
    latest = {row.call: row for row in source.rows if row.status != TIMER}
    calls = sorted(latest.values())
    call_at = {row.position: latest.get(row.call, row) for row in source.rows}
    fatal, cleanup, mismatched = ({call_at[at] for at in positions} for positions in source.verdict)
    unknown = {row for row in calls if row.status in (STARTED, UNKNOWN)}
    failures = fatal | unknown

    supplied = [_call_to_supply(name, calls, failures | mismatched) for name in supplied_steps]
    targets = _targets(source, rules, calls, failures, mismatched)
    targets |= {row for row in mismatched if row.name in rules.rerun}
    dropped = _with_consequences(targets | unknown | set(supplied), calls, call_at)
    if not fatal or fatal & dropped:
        dropped |= _with_consequences(cleanup, calls, call_at)
    dropped |= {row for row in calls if row.status == RETRYING}

    if not rules.branch:
        _refuse_unknown(row for row in unknown if row.name not in rules.rerun and row not in supplied)
    after_failure = cleanup | _with_consequences(failures & dropped, calls, call_at)
    after_failure |= {row for row in dropped if call_at.get(row.reacts_to or 0) in dropped}
    _refuse_compensated((after_failure & dropped) - set(supplied), rules)

    succeeded = {row for row in dropped if row.status == SUCCESS and row not in supplied}
    survivors = {row for row in succeeded if row.once and row.name not in rules.rerun}
    dropped -= survivors
    has_once = any(row.once for row in calls)
    reopened = {row.call: 0 for row in dropped if row.once or (row.branch and has_once)} | source.reopened
    for row in succeeded:
        if row.name in rules.rerun:
            reopened[row.call] = reopened.get(row.call, 0) + 1

    timers = _timers_to_keep(source.rows, [row for row in calls if row not in dropped], dropped)
    kept = [
        row.position
        for row in source.rows
        if (row.position in timers if row.status == TIMER else call_at[row.position] not in dropped)
    ]
    return Cut(kept, supplied, reopened)


def _targets(
    source: Source,
    rules: Rules,
    calls: list[Checkpoint],
    failures: set[Checkpoint],
    mismatched: set[Checkpoint],
) -> set[Checkpoint]:
    step = rules.from_step
    if step is None:
        return set(failures)
    if isinstance(step, int):
        if step == 0:
            return set(calls)
        if step >= len(calls):
            problem = f"it has no step at position {step}, only {len(calls)} steps numbered from 0"
            raise ForkRefused(f"{problem}.", SkipReason.STEP_NOT_REACHED)
        return {calls[step]}
    named = {row for row in calls if row.name == step}
    if not named and step != source.failed_step:
        raise _never_reached(step, calls)
    failed = named & (failures | mismatched)
    # A step that a workflow's timeout cut off has no checkpoint, and its earlier calls are good.
    return failed if not rules.every_call and (failed or step == source.failed_step) else named


def _call_to_supply(name: str, calls: list[Checkpoint], broken: set[Checkpoint]) -> Checkpoint:
    named = [row for row in calls if row.name == name]
    candidates = [row for row in named if row in broken] or named
    if not candidates:
        raise _never_reached(name, calls)
    if len(candidates) > 1:
        raise ForkRefused(
            f"results= gives one result for {name!r}, and {len(candidates)} of its calls could take it. "
            "Use rerun= instead: a call that didn't succeed keeps its idempotency key.",
            SkipReason.AMBIGUOUS_RESULT,
        )
    return candidates[0]


def _with_consequences(
    targets: set[Checkpoint], calls: list[Checkpoint], call_at: dict[int, Checkpoint]
) -> set[Checkpoint]:
    """The targets, what began after one of them ended, and the calls that any of those cancelled."""
    found = set(targets)
    ended: dict[tuple[str, ...], int] = {}  # for each task, when the first target in or under it ended
    cancelled_by = defaultdict(list)
    for row in calls:
        if row.status == CANCELLED and row.reacts_to:
            cancelled_by[row.reacts_to].append(row)

    def note(row: Checkpoint) -> None:
        # The workflow saw a cancellation when its cause took its turn.
        end = max(row.reacts_to or 0, row.began_after + 1) if row.status == CANCELLED else row.position
        for task, _ in _tasks_of(row):
            ended[task] = min(end, ended.get(task, end))
        for cancelled in cancelled_by.pop(row.position, ()):
            found.add(cancelled)
            note(cancelled)

    for row in targets:
        note(row)
    for row in calls if targets else ():
        # A sibling that was already under way was spawned before the end, so nothing in it counts as after.
        if row not in found and any(task in ended and began >= ended[task] for task, began in _tasks_of(row)):
            found.add(row)
            note(row)
    return found


def _tasks_of(row: Checkpoint) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each task from the workflow's first down to the call's own, with when it started the next one or the call."""
    task: tuple[str, ...] = ()
    for spawn in row.within.split("/") if row.within else ():
        label, _, position = spawn.partition("@")
        yield task, int(position)
        task = (*task, label)
    yield task, row.began_after


def _timers_to_keep(rows: list[Checkpoint], kept: list[Checkpoint], dropped: set[Checkpoint]) -> set[int]:
    """A timer that may have caused the failure runs afresh; one that earlier work rests on stays fired."""
    last_needed = max((row.began_after for row in kept), default=0)
    horizon = min((row.began_after for row in dropped), default=last_needed)
    causes = {row.reacts_to for row in kept if row.status == CANCELLED}
    return {row.position for row in rows if row.status == TIMER and (row.position <= horizon or row.position in causes)}


def _never_reached(name: str, calls: list[Checkpoint]) -> ForkRefused:
    hint = suggest(name, {row.name for row in calls}) if calls else "It has no steps; leave from_step out."
    return ForkRefused(f"it never reached a step named {name!r}. {hint}", SkipReason.STEP_NOT_REACHED)


def _refuse_unknown(unsettled: Iterable[Checkpoint]) -> None:
    if row := min(unsettled, default=None):
        raise ForkRefused(
            f"it isn't known whether {describe(row.call)} took effect. Find out, then pass "
            f"results={{{row.name!r}: ...}} if it did, or rerun=[{row.name!r}] if it didn't.",
            SkipReason.OUTCOME_UNKNOWN,
        )


def _refuse_compensated(after_failure: Iterable[Checkpoint], rules: Rules) -> None:
    if names := sorted({row.name for row in after_failure if row.status == SUCCESS}.difference(rules.discard)):
        raise ForkRefused(
            f"{', '.join(map(repr, names))} succeeded after the failure, and may have undone work that the fork "
            f"would reuse. If going on is right all the same, pass discard={names!r}.",
            SkipReason.COMPENSATED,
        )
