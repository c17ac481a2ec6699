"""What a fork inherits: checkpoints, timers and children."""

from forkflow.model.causality import timers_to_keep
from forkflow.model.checkpoint import DEADLINE, FINAL, NOTE, PATCH, RETRYING, SUCCESS, TIMER, WAITING, Checkpoint
from forkflow.model.cut.calls import FAILED, Calls
from forkflow.model.cut.dropping import Drop
from forkflow.model.cut.records import ChildrenAtCut
from forkflow.model.ledger import Ruling
from forkflow.model.rules import Rules


def checkpoints_to_keep(calls: Calls, rules: Rules, drop: Drop) -> list[Checkpoint]:
    source, resumed = calls.source, _resumed_waits(calls, rules, drop)
    replayed = [row for row in calls.in_order if row not in drop.dropped]
    replayed += [row._replace(status=SUCCESS) for row in calls.supplied if row not in drop.later]
    timers = timers_to_keep(source.rows, replayed, drop.dropped)

    # A fork that only moves a live workflow keeps its deadlines. Any other gets the whole time again.
    is_move = not source.has_failed and all(row.status == RETRYING for row in drop.dropped)

    def is_kept(row: Checkpoint) -> bool:
        if row.kind == DEADLINE:
            return is_move
        if row.status in (TIMER, PATCH):
            return row.status == PATCH or row.seq in timers
        call = calls.by_seq[row.seq]
        return call.status != NOTE and (call not in drop.dropped or (row.status == WAITING and call in resumed))

    return list(filter(is_kept, source.rows))


def children_at_cut(
    calls: Calls, drop: Drop, kept: list[Checkpoint], rulings: dict[Checkpoint, Ruling]
) -> ChildrenAtCut:
    inherited = {row.spawn_id for row in (*kept, *calls.supplied) if row.spawn_id}
    ends = [*(row for row in kept if row.kind != "spawn" and row.status in FINAL), *calls.supplied]
    still_open = inherited - {row.spawn_id for row in ends if row.spawn_id}
    awaited_again = {row.spawn_id for row in drop.dropped}
    restart = {row.spawn_id for row in calls.source.rows if row.spawn_id} - inherited
    return ChildrenAtCut(
        repair={child for child in still_open if calls.source.has_failed or child in awaited_again},
        restart=restart,
        done_with=restart | {row.spawn_id for row in ends if row.spawn_id and row.status != SUCCESS},
        undone={row.spawn_id for row in drop.undone if row.spawn_id},
        rulings={row.spawn_id: ruling for row, ruling in rulings.items() if row.spawn_id},
    )


def _resumed_waits(calls: Calls, rules: Rules, drop: Drop) -> set[Checkpoint]:
    """A wait for a child that failed goes on waiting, now for that child's fork. So does one that was stopped."""
    if rules.branch or rules.from_step == 0 or rules.every_call:
        return set()
    stopped = calls.stopped - calls.cleanup - (set() if rules.from_step is None else drop.asked_for)
    return {
        row
        for row in drop.dropped - drop.later - drop.undone - calls.supplied.keys()
        if (row.kind == "child" and row.status in FAILED) or (row in stopped and row.kind in ("sleep", "receive"))
    }
