"""Says what `fork_many` would do, by making the same plans and inserting nothing."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from forkflow.client.filter import Filter
from forkflow.client.matching import key_slices
from forkflow.fork.planning import Plan, plan_all
from forkflow.fork.request import Request
from forkflow.limits import check_integer
from forkflow.recovery import creating
from forkflow.recovery.rehearsals import Rehearsals
from forkflow.replay.checkpoint import ASIDES, SUCCESS
from forkflow.replay.problems import Problem
from forkflow.store.database import Database


@dataclass
class StepPlan:
    reused: int = 0  # results that the forks inherit
    rerun: int = 0  # calls that succeeded, and would run again


@dataclass
class ForkPlan:
    selected: int = 0
    forked: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)  # for each reason to skip, one refusal in full
    descendants: int = 0  # failed children outside the selection that would be forked with their parents
    steps: dict[str, StepPlan] = field(default_factory=dict)
    versions: dict[str, list[str]] = field(default_factory=dict)
    replayed: int = 0
    replay_checked: bool = False  # whether a live worker replayed the whole sample
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def preview(database: Database, filter: Filter, request: Request, replay: int | Literal["all"]) -> ForkPlan:
    request.statuses, conditions = creating.statuses_to_fork(filter), filter.conditions()
    sample = None if replay == "all" else check_integer("replay, unless it is 'all',", replay, least=0)
    result = ForkPlan(
        warnings=await database.transact(lambda link: creating.select_members(link, filter, request), search=True)
    )
    ((total,),) = await database.search("count", conditions)
    rehearsals = await Rehearsals.open(database, request, sample, total)
    skipped: Counter[str] = Counter()
    versions = defaultdict(set)
    async for members in key_slices(database, conditions, creating.CHUNK_SIZE):
        own, descendants, refused = await database.transact(partial(plan_all, request=request, members=members))
        if keys := [key for plan in descendants for key in plan.members]:  # members among them have their own turn
            outside = set(keys) - {row["key"] for row in await database.search("keys_among", conditions, keys=keys)}
            descendants = [
                plan._replace(members=[key for key in plan.members if key in outside]) for plan in descendants
            ]
        result.selected += len(members)
        result.forked += sum(len(plan.members) for plan in own)
        result.descendants += sum(len(plan.members) for plan in descendants)
        skipped.update(str(refusal.reason) for refusal in refused.values())
        result.examples = {str(refusal.reason): str(refusal) for refusal in refused.values()} | result.examples
        for plan in own + descendants:
            versions[plan.group["workflow"]].add(plan.version)
            _count_steps(plan, result.steps)
        await rehearsals.run(own + descendants)
    result.skipped = dict(skipped)
    result.versions = {workflow: sorted(chosen) for workflow, chosen in versions.items()}
    result.replayed, result.problems = rehearsals.count, rehearsals.problems.commonest_first()
    result.replay_checked = rehearsals.count > 0 and not rehearsals.warnings
    result.warnings += sorted(rehearsals.warnings)
    return result


def _count_steps(plan: Plan, steps: dict[str, StepPlan]) -> None:
    kept = set(plan.cut.kept)
    for row in plan.source.rows:
        if row.status not in ASIDES:
            step = steps.setdefault(row.name, StepPlan())
            if row.status == SUCCESS and row.position in kept:
                step.reused += len(plan.members)
            elif row.status == SUCCESS and row not in plan.cut.supplied:
                step.rerun += len(plan.members)
