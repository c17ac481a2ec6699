"""Every address. Those under /parts are fetched once a page has loaded, because their cost can grow."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeAlias

from starlette.responses import Response

from forkflow_console.dashboard.pages import (
    doubts,
    failures,
    forking,
    history,
    listing,
    overview,
    recoveries,
    schedules,
    system,
    workflow,
)
from forkflow_console.dashboard.visit import Visit

View: TypeAlias = Callable[[Visit], Awaitable[Response]]

PAGES: dict[str, View] = {
    "/": overview.show,
    "/failures": failures.show,
    "/doubts": doubts.show,
    "/history": history.show,
    "/workflows": listing.show,
    "/find": listing.find,
    "/workflow": workflow.show,
    "/workflow/value": workflow.show_value,
    "/workflow/effects": workflow.show_effects,
    "/workflow/compare": workflow.compare,
    "/plan": forking.plan,
    "/recoveries": recoveries.show_all,
    "/recovery": recoveries.show,
    "/recovery/held": recoveries.show_held,
    "/recovery/held.csv": recoveries.download_held,
    "/queues": system.queues,
    "/schedules": schedules.show_all,
    "/schedule": schedules.edit,
    "/workers": system.workers,
    "/parts/backlog": system.backlog,
    "/parts/count": listing.count,
    "/parts/failures": failures.summary,
    "/parts/recoveries": recoveries.summary,
}
ACTIONS: dict[str, View] = {
    "/fork": forking.confirm,
    "/doubts/plan": doubts.plan,
    "/doubts/settle": doubts.confirm,
    "/workflow/cancel": workflow.cancel,
    **{f"/recovery/{verb}": partial(recoveries.steer, verb) for verb in ("pause", "resume", "release", "cancel")},
    "/queue/pause": system.pause_queue,
    "/queue/resume": system.resume_queue,
    "/schedule/save": schedules.save,
    "/schedule/pause": schedules.pause,
    "/schedule/resume": schedules.resume,
    "/schedule/trigger": schedules.trigger,
    "/schedule/delete": schedules.delete,
    "/version/current": system.set_current_version,
    "/version/upgrade": system.upgrade_version,
}
