"""Triage: the unrecovered failures, by cause."""

from starlette.responses import Response

from forkflow_console.dashboard.visit import Visit

_PAGE = 25


async def show(visit: Visit) -> Response:
    groups = await visit.client.failures(visit.filter("page"))
    return visit.render("failures.html", groups=groups, pager=visit.pager(len(groups), _PAGE))


async def summary(visit: Visit) -> Response:
    return visit.render("parts/failures.html", groups=await visit.client.failures())
