"""Works out the cut of each workflow by itself. Those with the same shape of history share one."""

from typing import NamedTuple

from forkflow.errors import ForkRefused
from forkflow.forks.fields import Override
from forkflow.forks.protecting import forks_of_others, members_of_others
from forkflow.forks.request import Request
from forkflow.model import refusals
from forkflow.model.checkpoint import IN_DOUBT, Checkpoint, Verdict
from forkflow.model.cut import Cut, Source, cut
from forkflow.model.cut.cleanup import cut_cleanup
from forkflow.model.rules import SkipReason, load_repeats
from forkflow.model.status import LIVE, Status
from forkflow.store.queries.fork import Group, outlines, survey
from forkflow.store.queries.rulings import any_released, child_effects, relative_id, verifiable_steps
from forkflow.store.query import Store

_NO_OVERRIDE = Override()
_FAILED = (Status.ERROR, Status.CANCELLED)
PURGED = ForkRefused("it has been purged.", SkipReason.PURGED)


class Plan(NamedTuple):
    """How to fork each member of a group."""

    members: list[int]
    group: Group
    source: Source
    cut: Cut
    override: Override
    version: str
    has_released: bool = False  # some member's tree has entries that no call claims


async def cut_each(store: Store, request: Request, members: list[int]) -> tuple[list[Plan], dict[int, ForkRefused]]:
    if not members:
        return [], {}
    # What `undone` names may be in a child, and parents with one shape have different children.
    groups = await survey(
        store, members=members, overridden=list(request.overrides), alone_with_children=bool(request.rules.said_undone)
    )
    refused: dict[int, ForkRefused] = {}
    if sum(len(group.members) for group in groups) < len(members):
        refused = dict.fromkeys(set(members).difference(*(group.members for group in groups)), PURGED)
    unfinished = await forks_of_others(store, request, groups)
    waiting = await members_of_others(store, request, members)
    eligible = {}
    for group in groups:
        if refusal := await _refusal(store, group, request, unfinished):
            refused |= dict.fromkeys(group.members, refusal)
            continue
        if waiting:
            refused |= {key: waiting[key] for key in group.members if key in waiting}
            group = group._replace(members=[key for key in group.members if key not in waiting])
        if group.members:
            eligible[group.members[0]] = group

    plans = []
    for key, checkpoints in await outlines(store, keys=list(eligible)) if eligible else ():
        try:
            plan = await _plan(store, request, eligible[key], sorted(Checkpoint(*row) for row in checkpoints))
            calls = {row.call: row for row in plan.source.rows}.values()
            has_released = any(row.may_hold_effects for row in calls) and await any_released(store, keys=plan.members)
            plans.append(plan._replace(has_released=has_released))
        except ForkRefused as refusal:
            refused |= dict.fromkeys(eligible[key].members, refusal.with_traceback(None))
    return plans, refused


def finishes_cleanup(request: Request, group: Group) -> bool:
    """Or a recovery of failures would carry on what somebody cancelled. A parent's fork wants its child to go on."""
    return group.is_cleanup_unfinished and not (request.rules.branch or request.is_for_children)


async def _plan(store: Store, request: Request, group: Group, rows: list[Checkpoint]) -> Plan:
    override = request.overrides.get(group.id, _NO_OVERRIDE)
    if request.planned_calls and request.planned_calls != request.calls_named(rows, override):
        raise ForkRefused("it has gone on since the plan, and its steps have other positions.", "plan_changed")
    # A member that no worker had claimed when it was selected may have gained a version since.
    version = request.versions.get(group.workflow, {}).get(group.version, request.version or group.version)
    source = Source(
        rows,
        Verdict.load(group.blame),
        group.status in _FAILED,
        group.failed_step,
        load_repeats(group.repeats),
        is_descendant=request.is_for_children,
        doubts=group.doubts,
        keeps_attempts=group.status in LIVE and request.cancel and not (override.input or override.results),
    )
    if any(row.status in IN_DOUBT for row in {row.call: row for row in rows}.values()):
        source = source._replace(verifiable=await verifiable_steps(store, workflow=group.workflow, version=version))
    cutter = cut_cleanup if finishes_cleanup(request, group) else cut
    has_children = any(row.spawn_id for row in rows)
    if not (has_children and request.rules.said_undone):
        try:
            return Plan(
                group.members, group, source, cutter(source, request.rules, override.results), override, version
            )
        except ForkRefused as refusal:
            if not has_children or refusal.reason != SkipReason.COMPENSATED:  # whose remedies name children's effects
                raise
    source = source._replace(child_effects=await child_effects(store, key=group.members[0]))
    return Plan(group.members, group, source, cutter(source, request.rules, override.results), override, version)


async def _refusal(
    store: Store, group: Group, request: Request, unfinished: dict[int, ForkRefused]
) -> ForkRefused | None:
    status, branching, in_bulk = group.status, request.rules.branch, request.statuses is not None
    # One that this recovery has already forked, as a member's child, is still judged as a member.
    is_own = in_bulk and group.superseded_by == request.key
    if group.superseded_by and not branching and not is_own:
        latest = None if in_bulk else await relative_id(store, key=group.members[0], relation="latest")
        return refusals.already_forked("it has already been forked.", latest)
    if request.statuses is not None:
        if group.is_branch:
            return ForkRefused("it is a branch.", SkipReason.BRANCH)
        if status not in request.statuses:
            return ForkRefused(f"it is {status}.", SkipReason.NOT_FAILED)
    if group.recovery in unfinished:
        return unfinished[group.recovery]
    if group.is_cleaning_up and not branching:  # or moving live workflows would revive one that was cancelled
        return ForkRefused("it is cleaning up. Wait for it to end, or cancel it with force.", SkipReason.LIVE)
    if group.is_withdrawn and not branching:
        return refusals.withdrawn(await relative_id(store, key=group.members[0], relation="source"))
    return refusals.live(status) if status in LIVE and not request.cancel and not branching else None


def without(plans: list[Plan], keys: set[int]) -> list[Plan]:
    left = (
        (plan._replace(members=[key for key in plan.members if key not in keys]) for plan in plans) if keys else plans
    )
    return [plan for plan in left if plan.members]
