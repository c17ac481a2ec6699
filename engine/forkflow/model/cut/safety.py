"""Refuses a cut after which an effect could repeat, or a reversed one be relied on."""

from forkflow.model import refusals
from forkflow.model.causality import with_consequences
from forkflow.model.checkpoint import ERROR, NOTHING, SUCCESS, WAITING, WITH_EFFECTS, Checkpoint
from forkflow.model.cut.calls import FAILED, Calls
from forkflow.model.cut.dropping import Drop
from forkflow.model.rules import Rules


def find_followers(calls: Calls, drop: Drop) -> set[Checkpoint]:
    """Dropped work that followed a failure. Unless it says what it undid, it may have undone anything."""
    dropped = drop.dropped
    after_failure = calls.cleanup | with_consequences((calls.fatal | calls.unknown) & dropped, calls.in_order)[1]
    after_failure |= {row for row in dropped if calls.cause_of(row) in dropped}
    after_failure |= _after_handled_errors(calls, dropped) - drop.targets
    after_failure |= _possible_fallbacks(calls, dropped)
    return {
        row
        for row in (after_failure & dropped) - calls.supplied.keys() - calls.mismatched
        if row.kind in WITH_EFFECTS and row.undoes in (None, NOTHING)
        if row.status == SUCCESS or (row.status == WAITING and not row.once)
    }


def refuse_if_unsafe(calls: Calls, rules: Rules, drop: Drop, followers: set[Checkpoint]) -> None:
    if not rules.branch:
        _refuse_unknown(calls, drop)
    if not rules.said_undone:
        _refuse_compensated(calls, rules, drop, {row for row in followers if row.undoes is None})
    if rules.from_step and not rules.branch:
        _refuse_kept_effects(calls, rules, drop)


def _after_handled_errors(calls: Calls, dropped: set[Checkpoint]) -> set[Checkpoint]:
    """What followed an error that the workflow handled, if another step's effect had happened by then."""
    handled = {row for row in dropped if row.status == ERROR}
    effects = [row for row in calls.in_order if row.once and row.status == SUCCESS and row.kind != "send"]
    first_effects = {row.name: row.seq for row in reversed(effects)}
    return {
        row
        for row in (with_consequences(handled, calls.in_order)[1] if first_effects else ())
        if any(name != row.name and seq <= row.began_after for name, seq in first_effects.items())
    }


def _possible_fallbacks(calls: Calls, dropped: set[Checkpoint]) -> set[Checkpoint]:
    """Effects and children that followed another's failure. They may have done what the fork would try again."""
    failed = {row for row in dropped if row.status == ERROR and (row.once or row.spawn_id)}
    return {
        row
        for name in {row.name for row in failed}
        for row in with_consequences({row for row in failed if row.name == name}, calls.in_order)[1]
        if row.name != name and (row.once or row.spawn_id)
    }


def _refuse_unknown(calls: Calls, drop: Drop) -> None:
    if unsettled := calls.unknown - drop.to_verify - calls.supplied.keys() - calls.may_rerun:
        row = min(unsettled)
        is_only = sum(other.name == row.name for other in calls.unknown) == 1
        raise refusals.outcome_unknown(row, row.name if is_only else calls.in_order.index(row))


def _refuse_compensated(calls: Calls, rules: Rules, drop: Drop, undeclared: set[Checkpoint]) -> None:
    if names := sorted({row.name for row in undeclared}.difference(rules.discard)):
        first = min(row.seq for row in undeclared)
        earlier = [row for row in calls.in_order if row.seq < first and row.status == SUCCESS and row.kind != "send"]
        effects = [row.name for row in earlier if row.once] + [effect.step for effect in calls.source.child_effects]
        failed = {row.name for row in drop.dropped if row.status in FAILED and (row.once or row.spawn_id)}
        # The ledger can't tell that one effect was a fallback for another.
        may_stand_in = any(row.may_hold_effects and failed - {row.name} for row in undeclared)
        undoable = effects or [row.name for row in earlier if row.kind is None]
        raise refusals.compensated(names, undoable, may_stand_in=may_stand_in)


def _refuse_kept_effects(calls: Calls, rules: Rules, drop: Drop) -> None:
    """Whoever names a step expects it to run."""
    named = drop.asked_for
    unanswered = named - drop.undone - calls.mismatched - calls.supplied.keys()
    kept = {row for row in unanswered if row.once and row.status == SUCCESS}
    if named and named == kept and min(named).name not in rules.rerun:
        first = min(calls.positions(named))
        following = (position for position, row in enumerate(calls.in_order) if position > first and not row.once)
        raise refusals.effect_kept(min(named).name, len(named), next(following, None))
