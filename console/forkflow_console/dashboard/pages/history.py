"""Who did what, when and why."""

from starlette.responses import Response

from forkflow_console.dashboard.visit import Visit

_PAGE = 50


async def show(visit: Visit) -> Response:
    found = await visit.client.actions(before=visit.number("before", 0) or None, limit=_PAGE + 1)
    return visit.render("history.html", actions=found[:_PAGE], has_older=len(found) > _PAGE)
