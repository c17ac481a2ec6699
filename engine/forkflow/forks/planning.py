"""Decides which members of a request to fork, given how each stands with the rest of its tree."""

from collections import defaultdict
from dataclasses import replace

from forkflow.errors import ForkRefused
from forkflow.forks.cutting import without
from forkflow.forks.request import Request
from forkflow.forks.trees import Plans, plan_trees
from forkflow.model import refusals
from forkflow.model.rules import SkipReason
from forkflow.store.queries import rulings as queries
from forkflow.store.queries.recovery import members_of_recovery
from forkflow.store.query import Store


async def plan_all(store: Store, request: Request, members: list[int]) -> Plans:
    plans = await _plan_whole_trees(store, request, members)
    if not request.rules.branch and not request.is_for_children and any(plan.group.is_child for plan in plans.own):
        replaced = {key for plan in plans.replaced for key in plan.members}
        refused = await _handled(store, request, plans, replaced)
        children = [key for plan in plans.own if plan.group.is_child for key in plan.members]
        # One that a member's fork takes along is safe if that fork is.
        alone = [key for key in children if key not in refused and key not in plans.parent_of]
        plans.refuse(refused)
        plans.drop(
            {key: why for key, why in refused.items() if key not in replaced}
            | await _of_refused_parents(store, request, alone)
        )
    # A workflow that is both a member and a member's descendant is planned twice, and must be forked once.
    planned = {key for plan in plans.own for key in plan.members}
    plans.descendants, descendants = [], plans.descendants
    for plan in descendants:
        plans.descendants += without([plan], planned)
        planned.update(plan.members)
    return plans


async def _plan_whole_trees(store: Store, request: Request, members: list[int]) -> Plans:
    plans, rules = await plan_trees(store, request, members), request.rules
    if rules.branch or request.is_for_children:
        return plans
    if not rules.said_undone:
        plans.drop(await _with_undos_elsewhere(store, request, plans))
    if rules.rerun:
        plans.drop(await _with_several_doubts(store, request, plans))
    return plans


async def _with_several_doubts(store: Store, request: Request, plans: Plans) -> dict[int, ForkRefused]:
    """An error names one call in doubt, so whoever answers it with `rerun` may not know of the others."""
    denied: defaultdict[tuple[int, str], set[tuple[int, int]]] = defaultdict(set)
    for plan in plans.own + plans.descendants + plans.replaced:
        for position, row in plan.cut.denied.items():
            for key in plan.members:
                for above in plans.line(key):
                    denied[above, row.name].add((key, position))
    members, refused = {key for plan in plans.own for key in plan.members}, {}
    for (member, step), calls in denied.items():
        if len(calls) > 1 and member in members and step not in request.rules.rerun_doubts:
            # A recovery shows one refusal for many members, so it can name no child.
            shown = [call for call in sorted(calls) if call[0] == member or request.statuses is None]
            named = [
                (None if key == member else await queries.relative_id(store, key=key, relation="latest"), position)
                for key, position in shown[: refusals.MOST_REMEDIES]
            ]
            refused[member] = refusals.several_in_doubt(step, len(calls), named)
    return refused


async def _with_undos_elsewhere(store: Store, request: Request, plans: Plans) -> dict[int, ForkRefused]:
    """A fork that drops an undo can't always tell which of its kept results that has made stale."""
    refused = {}
    groups = {key: plan.group for plan in plans.own for key in plan.members}
    for plan in plans.own + plans.descendants + plans.replaced:
        for key in plan.members if plan.cut.undoes_elsewhere else ():
            *_, member = plans.line(key)
            if groups[member].is_child or request.rules.from_step != 0:
                root = (
                    await queries.relative_id(store, key=member, relation="root") if groups[member].is_child else None
                )
                refused[member] = refusals.undone_elsewhere(min(plan.cut.undoes_elsewhere), root)
    return refused


async def _handled(store: Store, request: Request, plans: Plans, replaced: set[int]) -> dict[int, ForkRefused]:
    """Children whose parents have dealt with them. One that is named alone goes on unless its parent then acted."""
    refused, awaited = {}, {key for plan in plans.descendants for key in plan.members}
    for plan in plans.own:
        group, refusal = plan.group, None
        is_repaired = group.superseded_by is not None
        is_handled = group.is_handled and group.workflow not in request.rules.discard and not is_repaired
        for key in plan.members:
            if key in replaced or (
                is_handled
                and key not in awaited
                and (request.statuses is not None or await queries.has_parent_acted(store, key=key))
            ):
                if refusal is None or request.statuses is None:
                    refusal = refusals.handled(
                        group.workflow, await queries.relative_id(store, key=key, relation="parent")
                    )
                refused[key] = refusal
    return refused


async def _of_refused_parents(store: Store, request: Request, children: list[int]) -> dict[int, ForkRefused]:
    """A child mustn't go on where its failed parent, or a further ancestor, couldn't."""
    if not children or not (parents := await queries.failed_parents(store, keys=children)):
        return {}
    keys = sorted({parent.key for parent in parents})
    rules = replace(request.rules, from_step=None, every_call=False, undone=[], undone_all=[])
    plans = await _plan_whole_trees(store, replace(request, rules=rules, statuses=None), keys)
    cuts = {key: plan.cut for plan in plans.own for key in plan.members}
    members = await _members_among(store, request, keys)
    further = await _of_refused_parents(store, request, keys)
    refused = {}
    for parent in parents:
        refusal = plans.refused.get(parent.key)
        if refusal and refusal.reason == SkipReason.ALREADY_FORKED:  # just now, as by another chunk of this recovery
            continue
        # Doubt about this child's siblings is no reason to hold it back, unless the parent was asked for too.
        is_its_own = parent.key not in plans.refused_for_child
        is_compensated = refusal and refusal.reason == SkipReason.COMPENSATED and is_its_own
        if refusal and (is_compensated or refusal.reason == SkipReason.IN_RECOVERY or parent.key in members):
            refused[parent.child] = refusals.parent_refused(parent.id, f"that can't be forked: {refusal.problem}")
        elif parent.key in cuts and parent.spawn_id in cuts[parent.key].children.undone:
            refused[parent.child] = refusals.parent_refused(parent.id, "that has undone one of its effects.")
        elif parent.key in further:
            refused[parent.child] = further[parent.key]
    return refused


async def _members_among(store: Store, request: Request, keys: list[int]) -> set[int]:
    if request.members is not None:
        return {key for key in keys if key in request.members}
    return set(await members_of_recovery(store, request=request.key, keys=keys)) if request.statuses else set()
