"""Decides which checkpoints a fork keeps, and refuses a fork that isn't safe. Pure: no database."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from forkflow.errors import ForkRefused, suggest
from forkflow.model.checkpoint import (
    ASIDES,
    CANCELLED,
    ERROR,
    FINAL,
    NOTE,
    PATCH,
    RETRYING,
    STARTED,
    SUCCESS,
    TIMER,
    UNKNOWN,
    WAITING,
    WITH_EFFECTS,
    CallId,
    Checkpoint,
    Verdict,
    describe,
    first_seq,
)
from forkflow.model.once import Heritage
from forkflow.model.rules import BY_POSITION, Rules, SkipReason


class Source(NamedTuple):
    """The history of the workflow to fork, without its values."""

    rows: list[Checkpoint]  # by position
    verdict: Verdict
    has_failed: bool
    failed_step: str | None
    generation: int
    heritage: Heritage


class Cut(NamedTuple):
    kept: list[int]  # positions
    supplied: dict[Checkpoint, str]  # the calls whose results the operator supplies, with their keys in results=
    heritage: Heritage
    repair: set[int]  # spawn ids of children; see _children
    restart: set[int]


def cut(source: Source, rules: Rules, supplied_steps: Collection[str] = ()) -> Cut:
    latest = {row.call: row for row in source.rows if row.status not in ASIDES}
    calls = sorted(latest.values())
    call_at = {row.seq: latest.get(row.call, row) for row in source.rows}
    fatal, cleanup, mismatched = ({call_at[at] for at in positions} for positions in source.verdict)
    unknown = {row for row in calls if row.status in (STARTED, UNKNOWN)}
    failures = fatal | unknown

    supplied = dict(sorted((_call_to_supply(key, calls, unknown | mismatched, fatal), key) for key in supplied_steps))
    targets = _targets(source, rules, calls, failures, mismatched)
    targets |= {row for row in mismatched if row.name in rules.rerun} | unknown | set(supplied)
    dropped, later = _with_consequences(targets, calls)
    if cleanup and (not fatal or fatal & dropped):
        dropped, later = _with_consequences(targets | cleanup, calls)
    dropped |= {row for row in calls if row.status == RETRYING}

    if not rules.branch:
        _refuse_unknown(row for row in unknown if row.name not in rules.rerun and row not in supplied)
    after_failure = cleanup | _with_consequences(failures & dropped, calls)[1]
    after_failure |= {row for row in dropped if call_at.get(row.reacts_to or 0) in dropped}
    after_failure |= _may_undo_once_work(calls, dropped) - targets
    _refuse_compensated((after_failure & dropped) - set(supplied) - mismatched, rules)

    # Where a step has calls in doubt, `rerun` is about those, and not about its other successes.
    in_doubt = {row.name for row in unknown | mismatched}
    succeeded = {row for row in dropped if row.status == SUCCESS and row not in supplied}
    repeated = {row for row in succeeded if row.name in rules.rerun and (row in mismatched or row.name not in in_doubt)}
    survivors = {row for row in succeeded - repeated if row.once}
    dropped -= survivors
    heritage = _heritage(source, call_at, dropped, repeated, survivors, supplied)

    # A wait for a child that failed goes on waiting, now for that child's fork.
    is_afresh = rules.branch or rules.every_call or rules.from_step == 0
    resumed = (
        set()
        if is_afresh
        else {
            row for row in dropped - later - set(supplied) if row.kind == "child" and row.status in (ERROR, CANCELLED)
        }
    )
    timers = _timers_to_keep(source.rows, [row for row in calls if row not in dropped], dropped)

    def is_kept(row: Checkpoint) -> bool:
        if row.status in (TIMER, PATCH):
            return row.status == PATCH or row.seq in timers
        call = call_at[row.seq]
        return call.status != NOTE and (call not in dropped or (row.status == WAITING and call in resumed))

    kept = list(filter(is_kept, source.rows))
    repair, restart = (set(), set()) if rules.branch else _children(source, kept, supplied, dropped)
    return Cut([row.seq for row in kept], supplied, heritage, repair, restart)


def _may_undo_once_work(calls: list[Checkpoint], dropped: set[Checkpoint]) -> set[Checkpoint]:
    """What followed an error that the workflow handled, when some other `once` step had succeeded by then."""
    handled = {row for row in dropped if row.status == ERROR}
    successes = [row for row in calls if row.once and row.status == SUCCESS and row.kind != "send"]
    first_success = {row.name: row.seq for row in reversed(successes)}
    return {
        row
        for row in (_with_consequences(handled, calls)[1] if first_success else ())
        if any(name != row.name and position <= row.began_after for name, position in first_success.items())
    }


def _heritage(
    source: Source,
    call_at: dict[int, Checkpoint],
    dropped: set[Checkpoint],
    repeated: set[Checkpoint],
    survivors: set[Checkpoint],
    supplied: Collection[Checkpoint],
) -> Heritage:
    has_once = any(row.once for row in source.rows)
    reopened = {row.call: 0 for row in dropped if row.once or (row.task and has_once)} | source.heritage.reopened
    standing = {row.seq: _stands_for(row, call_at) for row in survivors} | source.heritage.survivors
    for position, row in enumerate(supplied, first_seq(source.generation + 1)):
        if row.seq in standing:
            standing[position] = standing[row.seq]
    for row in repeated:
        for call in standing.get(row.seq) or _stands_for(row, call_at):
            reopened[call] = reopened.get(call, 0) + 1
    for row in dropped:
        standing.pop(row.seq, None)
    return Heritage(reopened, standing)


def _stands_for(row: Checkpoint, call_at: dict[int, Checkpoint]) -> list[CallId]:
    failed = call_at.get(row.makes_good or 0)
    return [row.call, failed.call] if failed else [row.call]


def _children(
    source: Source, kept: list[Checkpoint], supplied: Collection[Checkpoint], dropped: set[Checkpoint]
) -> tuple[set[int], set[int]]:
    """The spawn ids of the children to fork if they have failed, and of those that the fork will spawn anew."""
    inherited = {row.spawn_id for row in (*kept, *supplied) if row.spawn_id}
    settled = {row.spawn_id for row in kept if row.kind != "spawn" and row.status in FINAL} | {
        row.spawn_id for row in supplied
    }
    awaited_again = {row.spawn_id for row in dropped}
    repair = {
        spawn_id
        for spawn_id in inherited
        if spawn_id not in settled and (source.has_failed or spawn_id in awaited_again)
    }
    return repair, {row.spawn_id for row in source.rows if row.spawn_id and row.spawn_id not in inherited}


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
        return {_call_at(step, calls)} if step else set(calls)
    named = {row for row in calls if row.name == step}
    if not named and step != source.failed_step:
        raise _never_reached(step, calls)
    failed = named & (failures | mismatched)
    # A step that a workflow's timeout cut off has no checkpoint, and its earlier calls are good.
    return failed if not rules.every_call and (failed or step == source.failed_step) else named


def _call_to_supply(
    key: str, calls: list[Checkpoint], in_doubt: set[Checkpoint], failed: set[Checkpoint]
) -> Checkpoint:
    if key.startswith(BY_POSITION):
        return _call_at(int(key), calls)
    named = [row for row in calls if row.name == key and row.kind != "spawn"]
    candidates = [row for row in named if row in in_doubt] or [row for row in named if row in failed] or named
    if not candidates:
        raise _never_reached(key, calls)
    if len(candidates) > 1:
        raise ForkRefused(
            f"results= gives one result for {key!r}, and {len(candidates)} of its calls could take it. Name each by "
            f"its position in `client.steps`, as in results={{{calls.index(candidates[0])}: ...}}.",
            SkipReason.AMBIGUOUS_RESULT,
        )
    return candidates[0]


def _call_at(position: int, calls: list[Checkpoint]) -> Checkpoint:
    if position >= len(calls):
        problem = f"it has no step at position {position}, only {len(calls)} steps numbered from 0."
        raise ForkRefused(problem, SkipReason.STEP_NOT_REACHED)
    return calls[position]


def _with_consequences(targets: set[Checkpoint], calls: list[Checkpoint]) -> tuple[set[Checkpoint], set[Checkpoint]]:
    """The targets with the calls that they cancelled or that began after one ended; and those later calls alone."""
    found, later = set(targets), set()
    ended: dict[tuple[str, ...], int] = {}  # for each task, when the first target in or under it ended
    cancelled_by = defaultdict(list)
    for row in calls:
        if row.status == CANCELLED and row.reacts_to:
            cancelled_by[row.reacts_to].append(row)

    def note(row: Checkpoint) -> None:
        # The workflow saw a cancellation when its cause took its turn.
        end = max(row.reacts_to or 0, row.began_after + 1) if row.status == CANCELLED else row.seq
        for task, _ in _tasks_of(row):
            ended[task] = min(end, ended.get(task, end))
        for cancelled in cancelled_by.pop(row.seq, ()):
            found.add(cancelled)
            note(cancelled)

    for row in targets:
        note(row)
    for row in calls if targets else ():
        # A sibling that was already under way was spawned before the end, so nothing in it counts as after.
        if any(task in ended and began >= ended[task] for task, began in _tasks_of(row)):
            later.add(row)
            note(row)
    return found | later, later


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
    return {row.seq for row in rows if row.status == TIMER and (row.seq <= horizon or row.seq in causes)}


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
    if names := sorted(
        {row.name for row in after_failure if row.status in (SUCCESS, WAITING) and row.kind in WITH_EFFECTS}.difference(
            rules.discard
        )
    ):
        raise ForkRefused(
            f"{', '.join(map(repr, names))} succeeded after the failure, and may have undone work that the fork "
            f"would reuse. If going on is right all the same, pass discard={names!r}.",
            SkipReason.COMPENSATED,
        )
