"""Says what a fork would do, by making the same plans and inserting nothing."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from forkflow.errors import ForkRefused, Remedy
from forkflow.forks.cutting import Plan, without
from forkflow.forks.fields import Correction, corrections
from forkflow.forks.planning import plan_all
from forkflow.forks.protecting import InRecovery
from forkflow.forks.releasing import rulings_of
from forkflow.forks.request import Request
from forkflow.forks.trees import Plans
from forkflow.limits import check_integer
from forkflow.model.checkpoint import IN_DOUBT, SUCCESS
from forkflow.model.cut import last_checkpoints
from forkflow.model.ledger import Ruling
from forkflow.model.problems import Problem
from forkflow.model.stops import before_effects
from forkflow.recovery import creating
from forkflow.recovery.dry_runs import DryRuns
from forkflow.recovery.holds import passed_steps
from forkflow.store.database import Database
from forkflow.store.queries.recovery import steps_of_version


@dataclass
class StepPlan:
    """What the planned forks would do with the calls of one step.

    Attributes:
        reused: Results that the forks keep.
        rerun: Calls that succeeded, and would run again.
    """

    reused: int = 0
    rerun: int = 0


@dataclass
class EffectPlan:
    """What the planned forks would do with the effects of one step.

    Attributes:
        kept: Effects that happened, and don't run again.
        attempted: Those that failed, were undone or are repeated on purpose, and are expected to run.
        verified: Those in doubt that a verify function will be asked about.
    """

    kept: int = 0
    attempted: int = 0
    verified: int = 0


@dataclass
class Preview:
    selected: int = 0
    forked: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)  # for each reason to skip, one refusal in full
    remedies: dict[str, tuple[Remedy, ...]] = field(default_factory=dict)  # of that refusal
    descendants: int = 0  # failed children outside the selection that would be forked with their parents
    steps: dict[str, StepPlan] = field(default_factory=dict)
    effects: dict[str, EffectPlan] = field(default_factory=dict)
    versions: dict[str, list[str]] = field(default_factory=dict)
    corrections: list[Correction] = field(default_factory=list)  # what the overrides do to the first few workflows
    hold_choices: list[str] = field(default_factory=list)  # the steps that the forks may still call
    open_recoveries: list[str] = field(default_factory=list)  # those that members were skipped for
    replayed: int = 0
    replay_checked: bool = False  # whether a live worker replayed the whole sample
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def fill_in(
    preview: Preview,
    database: Database,
    request: Request,
    members: list[int],
    id: str | None,
    replay: int | Literal["all"],
) -> dict[int, ForkRefused]:
    """Returns the members that would be skipped. `id` is that of a single fork."""
    sample = None if replay == "all" else check_integer("replay, unless it is 'all',", replay, least=0)
    request.members = selected = set(members)
    dry_runs = await DryRuns.open(database, request, sample, len(members))
    refused: dict[int, ForkRefused] = {}
    versions, passed = defaultdict(set), []
    for start in range(0, len(members), creating.CHUNK_SIZE):
        chunk = members[start : start + creating.CHUNK_SIZE]
        plans = await database.transact(partial(plan_all, request=request, members=chunk))
        plans.descendants = without(plans.descendants, selected)  # members among them have their own turn
        refused |= plans.refused
        preview.forked += sum(len(plan.members) for plan in plans.own)
        preview.descendants += sum(len(plan.members) for plan in plans.descendants)
        for plan in plans.own + plans.descendants:
            versions[plan.group.workflow].add(plan.version)
        _count(plans, preview)
        passed += [steps] if (steps := passed_steps(plans)) is not None else []
        for plan in plans.own if id else ():
            request.planned_calls = request.calls_named(plan.source.rows, plan.override)
        await dry_runs.run(plans.own + plans.descendants)
    request.members = None

    preview.selected, preview.skipped = len(members), dict(Counter(str(each.reason) for each in refused.values()))
    for reason, refusal in {str(each.reason): each for each in reversed(refused.values())}.items():
        preview.examples[reason], preview.remedies[reason] = refusal.problem, request.completed(refusal, id).remedies
    preview.versions = {workflow: sorted(chosen) for workflow, chosen in versions.items()}
    preview.corrections = await corrections(database, request.overrides)
    preview.open_recoveries = sorted({each.recovery for each in refused.values() if isinstance(each, InRecovery)})
    preview.hold_choices = await _hold_choices(database, preview, set.intersection(*passed) if passed else set())
    preview.replayed, preview.problems = dry_runs.count, dry_runs.problems.commonest_first()
    for problem in preview.problems:
        remedies = (before_effects(each, preview.effects) for each in problem.remedies)
        problem.remedies = request.completed(ForkRefused("", "").offering(*remedies), id).remedies
    preview.replay_checked = dry_runs.count > 0 and not dry_runs.warnings
    preview.warnings += sorted(dry_runs.warnings)
    return refused


async def _hold_choices(database: Database, preview: Preview, passed: set[str]) -> list[str]:
    names = list(preview.steps)
    for workflow, versions in preview.versions.items():
        for version in versions:
            names += sorted(await steps_of_version(database, workflow=workflow, version=version))
    return [name for name in dict.fromkeys(names) if name not in passed]


def _count(plans: Plans, preview: Preview) -> None:
    for plan in plans.own + plans.descendants + plans.replaced:
        _count_calls(plan, preview)
    for _, row, ruling in rulings_of(plans):
        if row.status == SUCCESS and ruling in (Ruling.RERUN, Ruling.UNDONE):
            _repeat(row.name, 1, preview)


def _count_calls(plan: Plan, preview: Preview) -> None:
    size, cut = len(plan.members), plan.cut
    supplied = {row.call for row in cut.supplied}
    undone = {row.undoes for row in cut.dropped if row.status == SUCCESS}
    for row in last_checkpoints(plan.source.rows).values():
        step, is_dropped = preview.steps.setdefault(row.name, StepPlan()), row in cut.dropped
        if row.status == SUCCESS and row.call not in supplied:
            step.rerun += size * (is_dropped and not row.once)
            step.reused += size * (not is_dropped or row.once)
        if row.once:
            effect = preview.effects.setdefault(row.name, EffectPlan())
            effect.kept += size * (row.status == SUCCESS or row.call in supplied)
            effect.attempted += size * (is_dropped and row.status != SUCCESS and row.call not in supplied)
            effect.verified += size * (row.status in IN_DOUBT and not is_dropped)
            if row.status == SUCCESS and row.seq in undone and row not in cut.rulings:
                _repeat(row.name, size, preview)


def _repeat(name: str, count: int, preview: Preview) -> None:
    step, effect = preview.steps[name], preview.effects[name]
    step.reused, step.rerun = step.reused - count, step.rerun + count
    effect.kept, effect.attempted = effect.kept - count, effect.attempted + count
