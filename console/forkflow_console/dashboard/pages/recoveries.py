"""Recoveries: the past ones, and one with its live progress and controls."""

from starlette.responses import Response

from forkflow_console import holds
from forkflow_console.dashboard.visit import Visit
from forkflow_console.searching import SHORT_ID, find_recovery
from forkflow_console.text import FieldError
from forkflow_console.text.differences import differences

_PAGE = 20
_LATEST = 4
_ACTIONS = _CALLS = 50


async def show_all(visit: Visit) -> Response:
    rows = [info async for info in visit.client.recoveries(after=visit.get("older_than") or None, limit=_PAGE + 1)]
    return visit.render("recoveries.html", rows=rows[:_PAGE], has_older=len(rows) > _PAGE)


async def summary(visit: Visit) -> Response:
    return visit.render("parts/recoveries.html", rows=[info async for info in visit.client.recoveries(limit=_LATEST)])


async def show(visit: Visit) -> Response:
    info = await (await find_recovery(visit.client, visit.get("id"))).get()
    served = {(name, worker.version) for worker in await visit.client.workers() for name in worker.workflows}
    needed = {(name, version) for name, versions in info.versions.items() for version in versions if version}
    actions = await visit.client.actions("recovery", info.id, limit=_ACTIONS)
    return visit.render("recovery.html", info=info, unserved=sorted(needed - served), actions=actions)


async def show_held(visit: Visit) -> Response:
    recovery = await find_recovery(visit.client, visit.get("id"))
    info, calls = await recovery.get(), [call async for call in recovery.held()]
    shown = [call for call in calls if visit.get("which") in ("", holds.comparison(call))]
    pager = visit.pager(len(shown), _CALLS)
    rows = [
        (
            call,
            holds.comparison(call),
            differences(call.source_arguments, call.arguments) if call.source_arguments else [],
        )
        for call in shown[pager.start : pager.stop]
    ]
    return visit.render("held.html", info=info, summary=holds.summarise(calls), pager=pager, rows=rows)


async def download_held(visit: Visit) -> Response:
    recovery = await find_recovery(visit.client, visit.get("id"))
    headers = {"content-disposition": f'attachment; filename="held-{recovery.id[:SHORT_ID]}.csv"'}
    return Response(holds.as_csv([call async for call in recovery.held()]), media_type="text/csv", headers=headers)


async def steer(verb: str, visit: Visit) -> Response:
    """The address names the revision that the page showed."""
    visit.back = visit.url("/recovery", id=visit.get("id"))
    if not visit.get("revision"):
        raise FieldError("revision", "Say which state of the recovery this answers.")
    control = getattr(visit.client.recovery(visit.get("id")), verb)
    await control(visit.typed("reason"), by=visit.user, revision=visit.number("revision", 0))
    return visit.redirect(visit.back)
