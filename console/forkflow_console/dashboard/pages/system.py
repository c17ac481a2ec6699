"""Queues, versions and workers."""

from starlette.responses import Response

from forkflow import ControlRefused, Filter
from forkflow_console.dashboard.visit import Visit

COUNT_TO = 1000  # where a page stops counting a backlog; the exact number follows once it has loaded


async def queues(visit: Visit) -> Response:
    return visit.render("queues.html", queues=await visit.client.queues(count_to=COUNT_TO), cap=COUNT_TO)


async def backlog(visit: Visit) -> Response:
    found = [await visit.client.queue(name).get()] if (name := visit.get("queue")) else await visit.client.queues()
    count = sum(queue.waiting if visit.get("of") == "waiting" else queue.ready for queue in found)
    return visit.render("parts/count.html", count=count, noun=None)


async def workers(visit: Visit) -> Response:
    client = visit.client
    stranded = await client.stranded(count_to=COUNT_TO)
    with_work = {lane.version for lane in stranded}
    return visit.render(
        "workers.html",
        workers=await client.workers(),
        versions=[each for each in await client.versions() if each.workers or each.name in with_work],
        stranded=stranded,
        misfits=await client.misfits(),
        database=await client.database(),
        cap=COUNT_TO,
    )


async def pause_queue(visit: Visit) -> Response:
    visit.back = visit.url("/queues")
    async with visit.acting("pause", "queue", name := visit.get("name")):
        await visit.client.queue(name).pause()
    return visit.redirect(visit.back)


async def resume_queue(visit: Visit) -> Response:
    visit.back = visit.url("/queues")
    async with visit.acting("resume", "queue", name := visit.get("name")):
        await visit.client.queue(name).resume()
    return visit.redirect(visit.back)


async def set_current_version(visit: Visit) -> Response:
    visit.back = visit.url("/workers")
    await _check_current(visit)
    async with visit.acting("make current", "version", name := visit.get("name")):
        await visit.client.set_current_version(name)
    return visit.redirect(visit.back)


async def upgrade_version(visit: Visit) -> Response:
    visit.back = visit.url("/workers")
    await _check_current(visit)
    async with visit.acting("upgrade", "version", name := visit.get("name")):
        await visit.client.upgrade(Filter(version=name))
    return visit.redirect(visit.back)


async def _check_current(visit: Visit) -> None:
    """A deploy changes the current version with no action on record."""
    now = [version.name for version in await visit.client.versions() if version.is_current]
    if (shown := visit.get("current")) and shown not in now:
        raise ControlRefused(f"Version {shown} is no longer the current one, so nothing was done. Look again.")
