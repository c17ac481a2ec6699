"""Which parts of a history followed from which."""

from collections import defaultdict
from collections.abc import Iterator

from forkflow.model.checkpoint import CANCELLED, TIMER, Checkpoint, paths_to


def with_consequences(targets: set[Checkpoint], calls: list[Checkpoint]) -> tuple[set[Checkpoint], set[Checkpoint]]:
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
        label, _, seq = spawn.partition("@")
        yield task, int(seq)
        task = (*task, label)
    yield task, row.began_after


def timers_to_keep(rows: list[Checkpoint], kept: list[Checkpoint], dropped: set[Checkpoint]) -> set[int]:
    """A timer stays fired if kept work may rest on it. One that followed or cancelled a dropped call runs afresh."""
    last_needed = max((row.began_after for row in kept), default=0)
    before_the_cut = min((row.began_after for row in dropped), default=last_needed)
    cancelled_kept, cancelled_dropped = (
        {row.reacts_to for row in rows if row.status == CANCELLED} for rows in (kept, dropped)
    )
    first_dropped = {row.task: row.seq for row in sorted(dropped, reverse=True)}
    last_began = {row.task: row.began_after for row in sorted(kept, key=lambda row: row.began_after)}

    def is_needed(timer: Checkpoint) -> bool:
        if timer.seq <= max(before_the_cut, last_began.get(timer.task, 0)) and timer.seq not in cancelled_dropped:
            return True
        follows_the_cut = any(first_dropped.get(task, timer.seq) < timer.seq for task in paths_to(timer.task))
        is_independent = timer.seq not in cancelled_dropped and not follows_the_cut
        return timer.seq in cancelled_kept or (timer.seq <= last_needed and is_independent)

    return {row.seq for row in rows if row.status == TIMER and is_needed(row)}
