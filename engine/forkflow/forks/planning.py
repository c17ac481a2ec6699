"""Decides what forking a set of workflows would do, and changes nothing.

Workflows with the same shape of history are cut alike, so the cut is worked out once for each shape.
"""

from typing import NamedTuple

from forkflow.errors import ForkRefused
from forkflow.forks.request import Override, Request
from forkflow.model.checkpoint import Checkpoint, Verdict
from forkflow.model.cut import Cut, Source, cut
from forkflow.model.once import Heritage
from forkflow.model.progress import RecoveryState
from forkflow.model.rules import SkipReason
from forkflow.model.status import LIVE, Status
from forkflow.store.connection import Connection
from forkflow.store.queries import fork as queries
from forkflow.store.queries.fork import Group, LatestChild
from forkflow.store.queries.recovery import recovery_state

_NO_OVERRIDE = Override()
_FAILED = (Status.ERROR, Status.CANCELLED)
PURGED = ForkRefused("it has been purged.", SkipReason.PURGED)


class Plan(NamedTuple):
    """How to fork each member of a group from the `survey` statement."""

    members: list[int]
    group: Group
    source: Source
    cut: Cut
    override: Override
    version: str


class Plans(NamedTuple):
    own: list[Plan]
    descendants: list[Plan]  # failed children that the forks will wait for, and theirs
    refused: dict[int, ForkRefused]


async def plan_all(connection: Connection, request: Request, members: list[int]) -> Plans:
    plans, refused = await _plan_each(connection, request, members)
    parents = {key: plan for plan in plans if plan.cut.repair or plan.cut.restart for key in plan.members}
    if not parents:
        return Plans(plans, [], refused)
    # Where a fork has put another child in an earlier one's place, the later one counts.
    rows = await queries.latest_children(connection, members=list(parents))
    children = list({(row.member, row.spawn_id): row for row in rows}.values())
    descendants, blocked = await _plan_children(connection, request, parents, children)
    if blocked:  # their other children are to be left alone
        descendants, _ = await _plan_children(
            connection, request, parents, [row for row in children if row.member not in blocked]
        )
    plans = without(plans, set(blocked))
    # A workflow that is both a member and a member's descendant is forked once.
    planned = {key for plan in plans for key in plan.members}
    distinct = []
    for plan in descendants:
        distinct += without([plan], planned)
        planned.update(plan.members)
    return Plans(plans, distinct, refused | blocked)


async def _plan_children(
    connection: Connection, request: Request, parents: dict[int, Plan], children: list[LatestChild]
) -> tuple[list[Plan], dict[int, ForkRefused]]:
    """Plans for the children to repair, and the parents that a refusal of a child blocks."""
    repairs, restarts = request.for_children(restart=False), request.for_children(restart=True)
    to_repair, to_restart = [], []
    for child in children:
        parent = parents[child.member]
        if child.spawn_id in parent.cut.restart:
            to_restart.append(child.key)
        elif child.spawn_id in parent.cut.repair and child.needs_repair and child.request != request.key:
            to_repair.append(child.key)
            if child.version == parent.group.version:  # it moves to the new version with its parent
                repairs.versions.setdefault(child.workflow, {})[child.version] = parent.version
    repaired = await plan_all(connection, repairs, to_repair)
    # These are forked when the parent spawns them again. Now is the time to refuse, though.
    refused = repaired.refused | (await plan_all(connection, restarts, to_restart)).refused
    blocked = {
        child.member: ForkRefused(f"for its child {child.id!r}, {refusal}", refusal.reason)
        for child in children
        if (refusal := refused.get(child.key)) and refusal.reason != SkipReason.ALREADY_FORKED
    }
    return repaired.own + repaired.descendants, blocked


async def _plan_each(
    connection: Connection, request: Request, members: list[int]
) -> tuple[list[Plan], dict[int, ForkRefused]]:
    groups = await queries.survey(connection, members=members, overridden=list(request.overrides)) if members else []
    unfinished = set()
    for recovery in {group.recovery for group in groups if group.recovery and request.statuses}:
        if await recovery_state(connection, request=recovery) not in (
            None,
            RecoveryState.FINISHED,
            RecoveryState.CANCELLED,
        ):
            unfinished.add(recovery)

    refused: dict[int, ForkRefused] = {}
    if sum(len(group.members) for group in groups) < len(members):
        refused = dict.fromkeys(set(members).difference(*(group.members for group in groups)), PURGED)
    eligible = {}
    for group in groups:
        if refusal := _refusal(group, request, unfinished):
            refused |= dict.fromkeys(group.members, refusal)
        else:
            eligible[group.members[0]] = group

    plans = []
    for key, checkpoints in await queries.outlines(connection, keys=list(eligible)) if eligible else ():
        group = eligible[key]
        source = Source(
            sorted(Checkpoint(*row) for row in checkpoints),
            Verdict.load(group.blame),
            group.status in _FAILED,
            group.failed_step,
            group.generation,
            Heritage.load(group.heritage),
        )
        override = request.overrides.get(group.id, _NO_OVERRIDE)
        # A member that no worker had claimed when it was selected may have gained a version since.
        version = request.versions.get(group.workflow, {}).get(group.version, request.version or group.version)
        try:
            plans.append(
                Plan(group.members, group, source, cut(source, request.rules, override.results), override, version)
            )
        except ForkRefused as refusal:
            refused |= dict.fromkeys(group.members, refusal.with_traceback(None))
    return plans, refused


def _refusal(group: Group, request: Request, unfinished_recoveries: set[int]) -> ForkRefused | None:
    status, branching = group.status, request.rules.branch
    # One that this recovery has already forked, as a member's child, is still judged as a member.
    is_own = request.statuses is not None and group.superseded_by == request.key
    if group.superseded_by and not branching and not is_own:
        return ForkRefused("it has already been forked.", SkipReason.ALREADY_FORKED)
    if request.statuses is not None:
        if group.is_branch:
            return ForkRefused("it is a branch.", SkipReason.BRANCH)
        if status not in request.statuses:
            return ForkRefused(f"it is {status}.", SkipReason.NOT_FAILED)
        if group.recovery in unfinished_recoveries:
            return ForkRefused("its recovery hasn't finished.", SkipReason.IN_RECOVERY)
    if group.is_withdrawn and not branching:
        return ForkRefused("it was withdrawn before it started. Fork its source instead.", SkipReason.WITHDRAWN)
    if status in LIVE and not request.cancel and not branching:
        return ForkRefused(f"it is {status}. Pass cancel=True to cancel it and fork it.", SkipReason.LIVE)
    return None


def without(plans: list[Plan], keys: set[int]) -> list[Plan]:
    left = (plan._replace(members=[key for key in plan.members if key not in keys]) for plan in plans)
    return [plan for plan in left if plan.members]
