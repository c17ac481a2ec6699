"""One workflow: its steps, effects and relatives, a value in full, and a comparison with its source."""

from collections import Counter

from starlette.responses import PlainTextResponse, Response

import forkflow
from forkflow import Change, Filter
from forkflow_console import comparing
from forkflow_console.dashboard.figures import values
from forkflow_console.dashboard.figures.timeline import draw_timeline
from forkflow_console.dashboard.figures.tree import draw_tree
from forkflow_console.dashboard.visit import Visit
from forkflow_console.explaining import explain, first_children

_STEPS = 100
_CHILDREN = _EFFECTS = _MESSAGES = _ACTIONS = 10
_ATTEMPTS = 500
_CHARACTERS = 50_000


async def show(visit: Visit) -> Response:
    client, id = visit.client, visit.get("id")
    info = await client.get(id, fold=values.FOLD)
    pager = visit.pager(await client.count_steps(id), _STEPS)
    steps = await client.steps(id, start=pager.start, limit=_STEPS, fold=values.FOLD)
    children = await first_children(client, id, _CHILDREN + 1, fold=1)
    return visit.render(
        "workflow.html",
        info=info,
        now=await explain(client, info),
        attempts=await client.attempts(id, limit=_ATTEMPTS) if any(map(_was_retried, steps)) else [],
        actions=await client.actions("workflow", id, limit=_ACTIONS),
        pager=pager,
        timeline=draw_timeline(info, steps),
        tree=draw_tree(await client.lineage(id, fold=1), id),
        effects=await client.effects(id, limit=_EFFECTS, fold=values.FOLD),
        effect_count=await client.count_effects(id),
        unread=await client.unread(id, limit=_MESSAGES, fold=values.FOLD),
        children=children[:_CHILDREN],
        has_more_children=len(children) > _CHILDREN,
    )


def _was_retried(step: forkflow.StepInfo) -> bool:
    return step.attempts > 1 or step.status == forkflow.StepStatus.RETRYING


async def show_effects(visit: Visit) -> Response:
    client, id = visit.client, visit.get("id")
    pager = visit.pager(await client.count_effects(id), _STEPS)
    effects = await client.effects(id, start=pager.start, limit=_STEPS, fold=values.FOLD)
    return visit.render("effects.html", id=id, pager=pager, effects=effects)


async def show_value(visit: Visit) -> Response:
    id, part = visit.get("id"), visit.get("part")
    holder: forkflow.WorkflowInfo | forkflow.StepInfo
    if not visit.get("step"):
        holder, parts = await visit.client.get(id), ["input", "result", "error", "attributes"]
    elif steps := await visit.client.steps(id, start=visit.number("step", 0), limit=1):
        holder, parts = steps[0], ["result", "error"]
    else:
        raise forkflow.NotFound(f"Workflow {id!r} has no step at position {visit.get('step')}.")
    if part not in parts:
        raise forkflow.NotFound(f"There is no part {part!r}. The choices are: {', '.join(parts)}.")
    value = getattr(holder, part)
    is_error = isinstance(value, forkflow.ErrorInfo)
    text = values.error_details(value) if is_error else values.pretty(value)
    if visit.get("download"):
        disposition = f'attachment; filename="{part}.{"txt" if is_error else "json"}"'
        return PlainTextResponse(text, headers={"content-disposition": disposition})
    pager = visit.pager(len(text), _CHARACTERS)
    step = holder if isinstance(holder, forkflow.StepInfo) else None
    return visit.render("value.html", id=id, step=step, part=part, pager=pager, text=text[pager.start : pager.stop])


async def compare(visit: Visit) -> Response:
    compared = await comparing.compare(visit.client, visit.get("id"), visit.get("source") or None, values.FOLD)
    steps = compared.steps
    shown = [step for step in steps if visit.get("change") in ("", step.change)]
    pager = visit.pager(len(shown), _STEPS)
    counts = Counter(step.change for step in steps)
    return visit.render(
        "compare.html",
        compared=compared,
        counts={change: counts[change] for change in Change if counts[change]},
        steps=shown[pager.start : pager.stop],
        pager=pager,
    )


async def cancel(visit: Visit) -> Response:
    id, force = visit.get("id"), bool(visit.get("force"))
    visit.back = visit.url("/workflow", id=id)
    async with visit.acting("end" if force else "cancel", "workflow", id):
        # By its id alone it would reach a fork that someone has made since.
        if not await visit.client.cancel(Filter(ids=id), force=force):
            raise forkflow.ControlRefused(f"Workflow {id!r} has ended since you looked, so nothing was cancelled.")
    return visit.redirect(visit.back)
