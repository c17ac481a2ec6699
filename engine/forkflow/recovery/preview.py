"""Says what `fork_many` would do, by making the same plans and inserting nothing."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from forkflow.forks.planning import Plan, plan_all
from forkflow.forks.request import Request
from forkflow.limits import check_integer
from forkflow.model.checkpoint import ASIDES, SUCCESS
from forkflow.model.filter import Filter
from forkflow.model.problems import Problem
from forkflow.recovery import creating
from forkflow.recovery.dry_runs import DryRuns
from forkflow.runs.matching import key_slices
from forkflow.store.database import Database
from forkflow.store.queries import read as queries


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
        warnings=await database.transact(
            lambda connection: creating.select_members(connection, filter, request), search=True
        )
    )
    total = await queries.count(database, where=conditions)
    dry_runs = await DryRuns.open(database, request, sample, total)
    skipped: Counter[str] = Counter()
    versions = defaultdict(set)
    async for members in key_slices(database, conditions, creating.CHUNK_SIZE):
        own, descendants, refused = await database.transact(partial(plan_all, request=request, members=members))
        if keys := [key for plan in descendants for key in plan.members]:  # members among them have their own turn
            outside = set(keys) - set(await queries.keys_among(database, where=conditions, keys=keys))
            descendants = [
                plan._replace(members=[key for key in plan.members if key in outside]) for plan in descendants
            ]
        result.selected += len(members)
        result.forked += sum(len(plan.members) for plan in own)
        result.descendants += sum(len(plan.members) for plan in descendants)
        skipped.update(str(refusal.reason) for refusal in refused.values())
        result.examples = {str(refusal.reason): str(refusal) for refusal in refused.values()} | result.examples
        for plan in own + descendants:
            versions[plan.group.workflow].add(plan.version)
            _count_steps(plan, result.steps)
        await dry_runs.run(own + descendants)
    result.skipped = dict(skipped)
    result.versions = {workflow: sorted(chosen) for workflow, chosen in versions.items()}
    result.replayed, result.problems = dry_runs.count, dry_runs.problems.commonest_first()
    result.replay_checked = dry_runs.count > 0 and not dry_runs.warnings
    result.warnings += sorted(dry_runs.warnings)
    return result


def _count_steps(plan: Plan, steps: dict[str, StepPlan]) -> None:
    kept = set(plan.cut.kept)
    for row in plan.source.rows:
        if row.status not in ASIDES:
            step = steps.setdefault(row.name, StepPlan())
            if row.status == SUCCESS and row.seq in kept:
                step.reused += len(plan.members)
            elif row.status == SUCCESS and row not in plan.cut.supplied:
                step.rerun += len(plan.members)
