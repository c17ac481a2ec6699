"""Plan, then confirm: for one workflow where the address has an `id`, and otherwise for a filter.

A fork's options begin with `fork.`, since a filter has a `version` and an `input` too.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from starlette.responses import Response

import forkflow
from forkflow import Filter, ForkPlan, Status
from forkflow_console.dashboard.pages.errors import status_of
from forkflow_console.dashboard.visit import Visit
from forkflow_console.text import CONTROL_FIELDS, FORK_FIELDS, blank_result, filter_to_fields, fork_options_from_fields

_PREFIX = "fork."
_OPTIONS = [_PREFIX + name for name in FORK_FIELDS]
# The others don't change the plan, so the confirmation's form asks for them.
_PLANNED = [_PREFIX + name for name in FORK_FIELDS if name not in (*CONTROL_FIELDS, "reason")]
_REFUSALS = (forkflow.InvalidArgument, forkflow.UnstorableValue, forkflow.ForkRefused)
_LIVE = {Status.PENDING, Status.RUNNING, Status.WAITING}
_STEP_CHOICES = 200


async def plan(visit: Visit, problem: forkflow.ForkflowError | None = None) -> Response:
    client, id = visit.client, visit.get("id")
    source = await client.get(id, fold=1) if id else None
    filter = Filter(ids=id) if source else _as_of_now(visit.filter(*_OPTIONS))
    target: Any = id or filter
    found: ForkPlan[Any] | None = None
    try:
        options = _options(visit.fields)
        # A replay runs workflow code on the workers, which is more than reading.
        found = await client.plan_fork(target, replay=0 if visit.is_read_only else 100, **options)
    except _REFUSALS as error:
        problem = problem or error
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
        results_needed={step: blank_result(step) for step in visit.get_all("result_of")},
        member=member,
        step_names=list(step_names)[:_STEP_CHOICES],
        versions=sorted({worker.version for worker in await client.workers()}),
    )


async def confirm(visit: Visit) -> Response:
    try:
        options = _options(visit.fields + visit.form)
        options["by"] = visit.user
        is_forced = "ignore_problems" in dict(visit.form)
        id = visit.get("id")
        target: Any = id or visit.filter(*_OPTIONS)
        found = await visit.client.plan_fork(target, **options)
        made = await found.apply(ignore_problems=is_forced)
        return visit.redirect(visit.url("/workflow" if id else "/recovery", id=made.id))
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


def _confirm_url(visit: Visit, filter: Filter, found: ForkPlan[Any]) -> str:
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
