"""Plan, then confirm: for one workflow where the address has an `id`, and otherwise for a filter.

A fork's options begin with `fork.`, since a filter has a `version` and an `input` too.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from starlette.responses import Response

import forkflow
from forkflow import Filter, ForkPlan, SkipReason, Status
from forkflow_console.dashboard.pages.errors import status_of
from forkflow_console.dashboard.visit import Visit
from forkflow_console.text import FORK_FIELDS, filter_to_fields, fork_options_from_fields

_PREFIX = "fork."
_OPTIONS = [_PREFIX + name for name in FORK_FIELDS]
# These don't change the plan, so the confirmation's form asks for them.
_ASKED_LAST = {"canary", "canary_timeout", "max_failure_rate", "rate", "hold_before", "reason"}
_PLANNED = [_PREFIX + name for name in FORK_FIELDS if name not in _ASKED_LAST]
_REFUSALS = (forkflow.InvalidArgument, forkflow.UnstorableValue, forkflow.ForkRefused)
_ONLY_IN_BULK = {SkipReason.IN_RECOVERY, SkipReason.BRANCH}
_LIVE = {Status.PENDING, Status.RUNNING, Status.WAITING}
_STEP_CHOICES = 200


async def plan(visit: Visit, problem: forkflow.ForkflowError | None = None) -> Response:
    client, id = visit.client, visit.get("id")
    source = await client.get(id, fold=1) if id else None
    filter = Filter(ids=id, status=source.status) if source else _as_of_now(visit.filter(*_OPTIONS))
    found = None
    try:
        options = _options(visit.fields)
        options.update({name: {id: options[name]} for name in ("results", "input") if id and name in options})
        # A replay runs workflow code on the workers, which is more than reading.
        found = await client.plan_fork(filter, replay=0 if visit.is_read_only else 100, **options)
    except _REFUSALS as error:
        problem = problem or error
    if found and source and found.skipped.keys() & _ONLY_IN_BULK:
        (why,) = found.examples.values()
        found = ForkPlan(selected=1, forked=1, warnings=[f"It can be forked, but not previewed: {why}"])
    member = next(iter([each async for each in client.list(filter, limit=1, fold=1)]), None)
    # A plan that forks nothing names no steps, so a member is asked too.
    steps = await client.steps(member.id, limit=_STEP_CHOICES, fold=1) if member else []
    step_names = dict.fromkeys([*(found.steps if found else ()), *(step.name for step in steps)])
    return visit.render(
        "plan.html",
        status=status_of(problem) if problem else 200,
        source=source,
        plan=found,
        problem=problem,
        confirm_url=found and _confirm_url(visit, filter, found),
        cut_label=await _name_position(client, id, visit.get("fork.from_step")),
        member=member,
        step_names=list(step_names)[:_STEP_CHOICES],
        versions=sorted({worker.version for worker in await client.workers()}),
    )


async def confirm(visit: Visit) -> Response:
    try:
        options = _options(visit.fields + visit.form)
        options["by"] = visit.user
        if id := visit.get("id"):
            fork = await visit.client.fork(id, **options)
            return visit.redirect(visit.url("/workflow", id=fork.id))
        recovery = await visit.client.fork_many(visit.filter(*_OPTIONS), **options)
        return visit.redirect(visit.url("/recovery", id=recovery.id))
    except _REFUSALS as problem:
        return await plan(visit, problem)


def _options(fields: list[tuple[str, str]]) -> dict[str, Any]:
    return fork_options_from_fields(
        (name.removeprefix(_PREFIX), text) for name, text in fields if name.startswith(_PREFIX)
    )


def _as_of_now(filter: Filter) -> Filter:
    """Keeps out what fails between the plan and the confirmation, which nobody has looked at."""
    now = datetime.now(UTC)
    if _LIVE.intersection(filter.status or ()):
        return replace(filter, created_before=min(now, filter.created_before or now))
    return replace(filter, finished_before=min(now, filter.finished_before or now))


def _confirm_url(visit: Visit, filter: Filter, found: ForkPlan) -> str:
    """Holds what was planned. That includes the version, which would otherwise follow the workers."""
    selection = [("id", visit.get("id"))] if visit.get("id") else filter_to_fields(filter)
    options = [(name, text) for name, text in visit.fields if name in _PLANNED]
    versions = {version for chosen in found.versions.values() for version in chosen}
    if len(versions) == 1 and all(versions) and not visit.get("fork.version"):
        options.append(("fork.version", versions.pop()))
    return visit.url("/fork", selection + options)


async def _name_position(client: forkflow.Client, id: str, from_step: str) -> str | None:
    if id and re.fullmatch("[0-9]{1,9}", from_step):
        for step in await client.steps(id, start=int(from_step), limit=1, fold=1):
            return f"Step {step.position}: {step.name}"
    return None
