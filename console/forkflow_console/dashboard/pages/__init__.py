"""Every address. Those under /parts are fetched once a page has loaded, because their cost can grow."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from starlette.responses import Response

from forkflow_console.dashboard.pages import failures, forking, listing, overview, recoveries, system, workflow
from forkflow_console.dashboard.visit import Visit

View: TypeAlias = Callable[[Visit], Awaitable[Response]]

PAGES: dict[str, View] = {
    "/": overview.show,
    "/failures": failures.show,
    "/workflows": listing.show,
    "/find": listing.find,
    "/workflow": workflow.show,
    "/workflow/value": workflow.show_value,
    "/workflow/effects": workflow.show_effects,
    "/workflow/compare": workflow.compare,
    "/plan": forking.plan,
    "/recoveries": recoveries.show_all,
    "/recovery": recoveries.show,
    "/queues": system.queues,
    "/schedules": system.schedules,
    "/workers": system.workers,
    "/parts/backlog": system.backlog,
    "/parts/count": listing.count,
    "/parts/failures": failures.summary,
    "/parts/recoveries": recoveries.summary,
}
ACTIONS: dict[str, View] = {
    "/fork": forking.confirm,
    "/workflow/cancel": workflow.cancel,
    "/recovery/pause": recoveries.pause,
    "/recovery/resume": recoveries.resume,
    "/recovery/cancel": recoveries.cancel,
    "/queue/pause": system.pause_queue,
    "/queue/resume": system.resume_queue,
    "/schedule/pause": system.pause_schedule,
    "/schedule/resume": system.resume_schedule,
    "/schedule/trigger": system.trigger_schedule,
    "/schedule/delete": system.delete_schedule,
    "/version/current": system.set_current_version,
    "/version/upgrade": system.upgrade_version,
}
