"""Plan, then confirm: for one workflow where the address has an `id`, and otherwise for a filter.

A fork's options begin with `fork.`, since a filter has a `version` and an `input` too.
"""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from starlette.responses import Response

import forkflow
from forkflow import Filter, ForkPlan, StepInfo
from forkflow_console.dashboard.pages.errors import status_of
from forkflow_console.dashboard.visit import Visit
from forkflow_console.planning import CONDUCT_FIELDS, Order, kept_beside_remedy, suggested_canary
from forkflow_console.text import FORK_FIELDS, FieldError, Fields, blank_result, fork_options_from_fields

_PREFIX = "fork."
_CONDUCT = [_PREFIX + name for name in CONDUCT_FIELDS]
_CHOSEN = "chosen"  # says that the controls are as someone left them, so an empty canary means none
_NOT_A_FILTER = [*(_PREFIX + name for name in FORK_FIELDS), _CHOSEN, "ignore_problems"]
_STEP_CHOICES = 200
_ENOUGH_FOR_A_CANARY = 10_000

REFUSALS = (forkflow.InvalidArgument, forkflow.UnstorableValue, forkflow.ForkRefused)


async def plan(visit: Visit, problem: forkflow.ForkflowError | None = None) -> Response:
    client, id = visit.client, visit.get("id")
    if remedy := visit.get("remedy"):
        kept = [_CHOSEN, *(_PREFIX + name for name in kept_beside_remedy(in_bulk=not id))]
        return visit.redirect(
            visit.url("/plan", [*parse_qsl(remedy), *(each for each in visit.fields if each[0] in kept)])
        )
    source = await client.get(id, fold=1) if id else None
    filter = Filter(ids=id) if source else visit.filter(*_NOT_A_FILTER)
    found: ForkPlan[Any] | None = None
    try:
        # A replay runs workflow code on the workers, which is more than reading.
        found = await (await _order(visit, [])).plan(client, 0 if visit.is_read_only else 100)
    except REFUSALS as error:
        problem = problem or error
    member = next(iter([each async for each in client.list(filter, limit=1, fold=1)]), None)
    # A plan that forks nothing names no steps, so a member is asked too.
    steps = await client.steps(member.id, limit=_STEP_CHOICES, fold=1) if member else []
    step_names = dict.fromkeys([*(found.steps if found else ()), *(step.name for step in steps)])
    count = found.selected if found else await client.count(filter, at_most=_ENOUGH_FOR_A_CANARY)
    cut = await _step_to_cut_at(visit)
    return visit.render(
        "plan.html",
        status=status_of(problem) if problem else 200,
        source=source,
        plan=found,
        problem=problem,
        typed=typed_conduct(visit, count),
        confirm_url=visit.url("/fork", visit.without(*_CONDUCT, _CHOSEN, "ignore_problems")),
        cut=cut,
        results_needed={step: blank_result(step) for step in visit.get_all("result_of")},
        member=member,
        step_names=list(step_names)[:_STEP_CHOICES],
        versions=sorted({worker.version for worker in await client.workers()}),
    )


async def confirm(visit: Visit) -> Response:
    """The cut is that of the address, which is the one that was planned. Only the controls come from the form."""
    try:
        return await carry_out(visit, await _order(visit, conduct_of(visit)))
    except REFUSALS as problem:
        return await plan(visit, problem)


async def carry_out(visit: Visit, order: Order) -> Response:
    found, is_forced = await order.plan(visit.client), bool(visit.typed("ignore_problems"))
    made = await order.confirm(visit.client, found, ignore_problems=is_forced, shown=visit.typed("shown") or "")
    return visit.redirect(visit.url("/recovery" if isinstance(made, forkflow.Recovery) else "/workflow", id=made.id))


def conduct_of(visit: Visit) -> list[tuple[str, str]]:
    typed = [(name, text) for name, text in visit.form if name in _CONDUCT and name != "fork.by"]
    return [*typed, ("fork.by", visit.user or "")]


def typed_conduct(visit: Visit, count: int) -> dict[str, str]:
    """What the confirmation's fields hold."""
    typed = dict(visit.form if visit.typed(_CHOSEN) else visit.fields)
    canary = None if _CHOSEN in typed else suggested_canary(count)
    return {"fork.canary": str(canary or "")} | {name: typed[name] for name in _CONDUCT if name in typed}


def read_options(fields: Fields) -> dict[str, Any]:
    # The field is labelled in percent, so 0.5 must not be read as half.
    given = [
        (name.removeprefix(_PREFIX), f"{text}%" if name == "fork.max_failure_rate" and "%" not in text else text)
        for name, text in fields
        if name.startswith(_PREFIX)
    ]
    try:
        return fork_options_from_fields(given)
    except FieldError as error:
        raise FieldError(_PREFIX + error.field, error.complaint) from None


async def _order(visit: Visit, conduct: Fields) -> Order:
    options = read_options([*visit.without(*_CONDUCT), *conduct])
    if cut := await _step_to_cut_at(visit):
        options["from_step"] = cut.position
    return await Order.alike_for_all(visit.client, visit.get("id") or visit.filter(*_NOT_A_FILTER), options)


async def _step_to_cut_at(visit: Visit) -> StepInfo | None:
    """A live workflow's positions shift, so its page names a step as [branch, name, occurrence]."""
    id, named = visit.get("id"), visit.get("fork.from_step")
    if id and re.fullmatch("[0-9]{1,9}", named):
        return next(iter(await visit.client.steps(id, start=int(named), limit=1, fold=1)), None)
    if id and named.startswith('["'):
        with suppress(ValueError):
            call, steps = json.loads(named), await visit.client.steps(id, fold=1)
            return next((step for step in steps if [step.branch, step.name, step.occurrence] == call), None)
    return None
