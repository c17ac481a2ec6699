"""Tells the ledger what a set of forks has let go of, and what their operator said."""

from forkflow.forks.cutting import Plan
from forkflow.forks.trees import Plans
from forkflow.model.checkpoint import STOPPED, SUCCESS, Checkpoint, first_seq
from forkflow.model.cut import narrowest
from forkflow.model.ledger import Ruling, call_number
from forkflow.store.queries import rulings as queries
from forkflow.store.queries.rulings import ChildOfFork, Release, Ruled, Supplied
from forkflow.store.query import Store
from forkflow.store.statements import multirange


async def update_ledger(store: Store, plans: Plans, forks: dict[int, int], *, is_respawn: bool) -> None:
    """`forks` has the key of each source's fork. Most forks drop no effect that happened, and so change nothing."""

    def fork_over(key: int) -> int:
        return next(forks[each] for each in plans.line(key) if each in forks)

    forked = plans.own + plans.descendants
    releases = [
        Release(key, forks[key], kept, False, None)
        for plan in forked
        if (kept := _still_claimed(plan)) is not None
        for key in plan.members
    ]
    releases += [
        Release(key, fork_over(key), "{}", True, next(filter(None, map(plans.rulings.get, plans.line(key))), None))
        for plan in plans.replaced
        for key in plan.members
    ]
    # What was ruled on a child was ruled when its ancestor was forked.
    rulings = (
        []
        if is_respawn
        else [
            Ruled(key, fork_over(key), call_number(row.call), row.seq, ruling, row.status == STOPPED)
            for key, row, ruling in rulings_of(plans)
        ]
    )
    supplied = [
        Supplied(forks[plan.members[0]], call_number(row.call), row.seq, seq, bool(row.is_beyond_cut))
        for plan in forked
        for seq, row in enumerate(plan.cut.supplied, first_seq(plan.group.generation + 1))
        if row.once and settles_its_entry(plan, row) and not plan.group.is_branch
    ]
    if plans.reclaimed:
        await queries.reclaim_children(
            store, children=[ChildOfFork(key, fork_over(plans.parent_of[key])) for key in plans.reclaimed]
        )
    if plans.handled:
        await queries.mark_handled(
            store, children=[ChildOfFork(key, fork_over(plans.parent_of[key])) for key in plans.handled]
        )
    if releases:
        await queries.release_effects(store, releases=releases)
    if replaced := [ChildOfFork(key, fork_over(key)) for plan in plans.replaced for key in plan.members]:
        await queries.release_earlier_effects(store, children=replaced)
    if is_respawn:
        await queries.reclaim_earlier_effects(store, children=[key for plan in plans.own for key in plan.members])
    if rulings:
        await queries.rule_on_effects(store, rulings=rulings)
    if supplied:
        await queries.supply_effects(store, supplied=supplied)


def rulings_of(plans: Plans) -> list[tuple[int, Checkpoint, Ruling]]:
    every = [plan for plan in plans.own + plans.descendants + plans.replaced if plan.cut.rulings or plan.cut.reruns]
    rulings = {(key, row): ruling for plan in every for row, ruling in plan.cut.rulings.items() for key in plan.members}
    reruns = {(key, row): meaning for plan in every for row, meaning in plan.cut.reruns.items() for key in plan.members}
    in_each_tree = narrowest(reruns, lambda call: (list(plans.line(call[0]))[-1], call[1].name))
    rulings |= {call: meaning.ruling(call[1]) for call, meaning in in_each_tree.items()}
    return [(key, row, ruling) for (key, row), ruling in rulings.items()]


def settles_its_entry(plan: Plan, supplied: Checkpoint) -> bool:
    """After a mismatch a supplied result is for the call that is now in that place, and not for the recorded one."""
    is_mismatched = supplied.seq in plan.source.verdict.mismatched
    return supplied.status != STOPPED and not (
        is_mismatched and supplied.status == SUCCESS and supplied.digest is not None
    )


def _still_claimed(plan: Plan) -> str | None:
    """The seqs that the fork holds on to, or None if the ledger is right as it is."""
    cut = plan.cut
    lets_go = any(row.once and row.may_hold_effects for row in cut.dropped) or any(
        row.is_beyond_cut for row in cut.kept
    )
    if plan.group.is_branch or not (lets_go or plan.has_released):
        return None
    return multirange(row.seq for row in cut.kept if not row.is_beyond_cut)
