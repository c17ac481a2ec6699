"""The list of schedules, and the form that makes or changes one."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.responses import Response

import forkflow
from forkflow_console.dashboard.pages.errors import status_of
from forkflow_console.dashboard.visit import Visit
from forkflow_console.text import parse_mapping, read_field

_REFUSALS = (forkflow.InvalidArgument, forkflow.DefinitionError, forkflow.UnstorableValue, forkflow.IdConflict)


async def show_all(visit: Visit) -> Response:
    return visit.render("schedules.html", schedules=await visit.client.schedules())


async def edit(visit: Visit, problem: forkflow.ForkflowError | None = None) -> Response:
    """A new schedule, unless the address has a `name`."""
    schedule = await visit.client.schedule(name).get() if (name := visit.get("name")) else None
    shown = {"timezone": "UTC", "catch_up": "latest"}
    if schedule:
        shown = {"cron": schedule.cron, "timezone": schedule.timezone, "catch_up": schedule.catch_up}
    return visit.render(
        "schedule.html",
        status=status_of(problem) if problem else 200,
        schedule=schedule,
        typed=dict(visit.form) or shown,
        problem=problem,
        workflows=sorted({name for worker in await visit.client.workers() for name in worker.workflows}),
    )


async def save(visit: Visit) -> Response:
    typed: dict[str, Any] = dict(visit.form)
    cron, options = typed.get("cron", ""), {name: typed[name] for name in ("timezone", "catch_up") if name in typed}
    try:
        if name := visit.get("name"):
            call = _call(typed) if typed.keys() & {"workflow", "input"} else None
            async with visit.acting("update", "schedule", name):
                await visit.client.schedule(name).update(cron, call, **options)
        else:
            made = await visit.client.create_schedule(typed.get("name", ""), cron, _call(typed), **options)
            await visit.client.record_action(
                "create", "schedule", made.name, by=visit.user, reason=visit.typed("reason")
            )
    except _REFUSALS as problem:
        return await edit(visit, problem)
    return visit.redirect(visit.url("/schedules"))


def _call(typed: dict[str, str]) -> forkflow.Call[Any]:
    if "workflow" not in typed:
        raise forkflow.InvalidArgument("Name the workflow that it starts.")
    arguments = read_field("input", parse_mapping, [typed["input"]] if "input" in typed else [])
    return forkflow.Call(typed["workflow"], **arguments)


async def pause(visit: Visit) -> Response:
    return await _act(visit, "pause", forkflow.ScheduleHandle.pause)


async def resume(visit: Visit) -> Response:
    return await _act(visit, "resume", forkflow.ScheduleHandle.resume)


async def trigger(visit: Visit) -> Response:
    return await _act(visit, "trigger", forkflow.ScheduleHandle.trigger)


async def delete(visit: Visit) -> Response:
    return await _act(visit, "delete", forkflow.ScheduleHandle.delete)


async def _act(
    visit: Visit, verb: str, act: Callable[[forkflow.ScheduleHandle], Awaitable[forkflow.Handle[Any] | None]]
) -> Response:
    visit.back = visit.url("/schedules")
    async with visit.acting(verb, "schedule", name := visit.get("name")):
        started = await act(visit.client.schedule(name))
    return visit.redirect(visit.url("/workflow", id=started.id) if started else visit.back)
