"""Recoveries: the past ones, and one with its live progress and controls."""

from starlette.responses import Response

from forkflow_console.dashboard.visit import Visit

_PAGE = 20
_LATEST = 4


async def show_all(visit: Visit) -> Response:
    rows = [info async for info in visit.client.recoveries(after=visit.get("older_than") or None, limit=_PAGE + 1)]
    return visit.render("recoveries.html", rows=rows[:_PAGE], has_older=len(rows) > _PAGE)


async def summary(visit: Visit) -> Response:
    return visit.render("parts/recoveries.html", rows=[info async for info in visit.client.recoveries(limit=_LATEST)])


async def show(visit: Visit) -> Response:
    info = await visit.client.recovery(visit.get("id")).get()
    served = {(name, worker.version) for worker in await visit.client.workers() for name in worker.workflows}
    needed = {(name, version) for name, versions in info.versions.items() for version in versions if version}
    return visit.render("recovery.html", info=info, unserved=sorted(needed - served))


async def pause(visit: Visit) -> Response:
    await visit.client.recovery(visit.get("id")).pause(f"It was paused by {visit.user}.")
    return _back(visit)


async def resume(visit: Visit) -> Response:
    recovery = visit.client.recovery(visit.get("id"))
    await (recovery.release if (await recovery.progress()).is_at_hold else recovery.resume)(by=visit.user)
    return _back(visit)


async def cancel(visit: Visit) -> Response:
    await visit.client.recovery(visit.get("id")).cancel()
    return _back(visit)


def _back(visit: Visit) -> Response:
    return visit.redirect(visit.url("/recovery", id=visit.get("id")))
