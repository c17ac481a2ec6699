"""The first page: throughput, backlog and workers."""

from itertools import groupby

from starlette.responses import Response

from forkflow_console.dashboard.figures.chart import WINDOWS, draw_chart
from forkflow_console.dashboard.pages.system import COUNT_TO
from forkflow_console.dashboard.visit import Visit
from forkflow_console.text import FieldError
from forkflow_console.text.times import spell_time


async def show(visit: Visit) -> Response:
    client, chosen = visit.client, visit.get("window") or "1h"
    if (window := WINDOWS.get(chosen)) is None:
        raise FieldError("window", f"The choices are: {', '.join(WINDOWS)}.")
    activity, workers = await client.activity(window.since, window.step), await client.workers()
    return visit.render(
        "overview.html",
        windows=WINDOWS,
        window=window,
        since=spell_time(activity[0].at),
        chart=draw_chart(activity, window),
        succeeded=sum(each.succeeded for each in activity),
        failed=sum(each.failed for each in activity),
        queues=await client.queues(count_to=COUNT_TO),
        stranded=await client.stranded(count_to=COUNT_TO),
        versions={version: list(same) for version, same in groupby(workers, lambda worker: worker.version)},
        cap=COUNT_TO,
    )
