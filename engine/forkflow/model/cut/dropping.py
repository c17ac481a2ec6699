"""Chooses the calls that a fork drops, and so makes again."""

from typing import NamedTuple

from forkflow.model import refusals
from forkflow.model.causality import with_consequences
from forkflow.model.checkpoint import RETRYING, STOPPED, SUCCESS, WAITING, Checkpoint
from forkflow.model.cut.calls import Calls
from forkflow.model.rules import Rules


class Drop(NamedTuple):
    asked_for: set[Checkpoint]  # the calls that `from_step` means
    targets: set[Checkpoint]  # all the calls to cut at
    dropped: set[Checkpoint]  # those, and all that goes with them
    later: set[Checkpoint]  # the dropped calls that followed another dropped call
    said_undone: set[Checkpoint]  # the operator says that these were undone
    undone: set[Checkpoint]  # those, and the calls that a dropped step has undone
    to_verify: set[Checkpoint]  # calls in doubt that stay, for the fork to find out about


def choose_what_to_drop(calls: Calls, rules: Rules) -> Drop:
    said_undone, asked_for = _said_undone(calls, rules), _asked_for(calls, rules)
    answered = calls.may_rerun | calls.supplied.keys()
    to_verify = {
        row
        for row in calls.unknown - answered
        if (row.name in calls.source.verifiable or row.kind == "send") and not rules.branch
    }
    # A fork isn't stopped, so it keeps nothing that a stop caused.
    targets = (asked_for | answered | calls.unknown | calls.stopped | said_undone) - to_verify
    dropped, later, undone_by_steps = _spread(calls, targets)
    dropped |= _unfinished(calls)
    return Drop(asked_for, targets, dropped, later, said_undone, said_undone | undone_by_steps, to_verify - dropped)


def _asked_for(calls: Calls, rules: Rules) -> set[Checkpoint]:
    step, failures = rules.from_step, calls.fatal | calls.unknown
    if step is None:
        return failures
    if isinstance(step, int):
        return {calls.at(step, otherwise=refusals.FROM_THE_FAILURE)} if step else set(calls.in_order)
    named, is_failed_step = {row for row in calls.in_order if row.name == step}, step == calls.source.failed_step
    if not named and not is_failed_step:
        raise refusals.never_reached(step, calls.in_order, refusals.FROM_THE_FAILURE)
    failed = named & (failures | calls.mismatched)
    # A step that a workflow's timeout cut off has no checkpoint, and its earlier calls are good.
    return failed if not rules.every_call and (failed or is_failed_step) else named


def _said_undone(calls: Calls, rules: Rules) -> set[Checkpoint]:
    """For an effect in a child, it is the call that spawned that child."""
    undone = set()
    for step in rules.said_undone:
        if isinstance(step, int):
            undone.add(calls.at(step, otherwise=refusals.not_undone(step, rules)))
            continue
        own = [row for row in calls.in_order if row.name == step and row.status == SUCCESS]
        below = [effect.spawn_id for effect in calls.source.child_effects if effect.step == step]
        if not own and not below and not calls.source.is_descendant:
            raise refusals.never_succeeded(step, calls.in_order, rules)
        if len(own) + len(below) > 1 and step not in rules.undone_all:
            raise refusals.ambiguous_undone(step, len(own) + len(below), calls.positions(own), rules)
        undone |= {*own, *(row for row in calls.in_order if row.spawn_id in below and row.kind != "cancel")}
    return undone


def _spread(calls: Calls, targets: set[Checkpoint]) -> tuple[set[Checkpoint], set[Checkpoint], set[Checkpoint]]:
    """All the calls that go; those of them that followed another; and those that go because they were undone.

    Dropping a refund drops its charge. That drops what followed the charge, which may hold another refund.
    """
    undone: set[Checkpoint] = set()
    while True:
        dropped, later = with_consequences(targets | undone, calls.in_order)
        if calls.cleanup and (not calls.fatal or calls.fatal & dropped):  # the clean-up goes with its failure
            dropped, later = with_consequences(targets | undone | calls.cleanup, calls.in_order)
        reversed_calls = {calls.by_seq.get(row.undoes or 0) for row in dropped if row.status == SUCCESS}
        if not (more := set(filter(None, reversed_calls)) - undone):
            return dropped, later, undone
        undone |= more


def _unfinished(calls: Calls) -> set[Checkpoint]:
    """These begin afresh wherever the cut is, and take no other call with them."""
    afresh = (STOPPED,) if calls.source.keeps_attempts else (RETRYING, STOPPED)
    return {row for row in calls.in_order if row.status in afresh or (row.once and row.status == WAITING)}
