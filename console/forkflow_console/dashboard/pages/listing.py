"""The list of workflows. Its address holds the filter and the place, so it can be shared."""

from contextlib import suppress

from starlette.responses import Response

import forkflow
from forkflow_console.dashboard.visit import Visit
from forkflow_console.searching import find_recovery, respellings

_PAGE = 50
_FOLD = 200


async def show(visit: Visit) -> Response:
    older_than, newer_than = visit.get("older_than"), visit.get("newer_than")
    try:
        matches = visit.client.list(
            filter := visit.filter("older_than", "newer_than"),
            newest_first=not newer_than,
            after=newer_than or older_than or None,
            limit=_PAGE + 1,
            fold=_FOLD,
        )
        found = [info async for info in matches]
    except forkflow.InvalidArgument as problem:
        return visit.render("workflows.html", status=400, statuses=forkflow.Status, problem=problem, rows=[])
    if not found and (fields := await _meant(visit, filter)) != visit.fields:
        return visit.redirect(visit.url("/workflows", fields))
    rows, has_more = found[:_PAGE], len(found) > _PAGE
    return visit.render(
        "workflows.html",
        statuses=forkflow.Status,
        problem=None,
        rows=rows[::-1] if newer_than else rows,
        has_newer=has_more if newer_than else bool(older_than),
        has_older=has_more or bool(newer_than),
    )


async def _meant(visit: Visit, filter: forkflow.Filter) -> list[tuple[str, str]]:
    """The fields, with names in their own letter case, and ids without the spaces around them."""
    names = await respellings(visit.client, filter)
    return [
        (name, text.strip() or text if name in ("id_prefix", "ids") else names.get((name, text), text))
        for name, text in visit.fields
    ]


async def count(visit: Visit) -> Response:
    return visit.render("parts/count.html", count=await visit.client.count(visit.filter()), noun="workflow")


async def find(visit: Visit) -> Response:
    """Goes to the workflow or recovery with this id, or else to the ids that begin so."""
    typed = visit.get("id")
    for id in filter(None, dict.fromkeys([typed, typed.strip()])):
        with suppress(forkflow.NotFound):
            await visit.client.get(id, fold=1)
            return visit.redirect(visit.url("/workflow", id=id))
        with suppress(forkflow.NotFound):
            return visit.redirect(visit.url("/recovery", id=(await find_recovery(visit.client, id)).id))
    return visit.redirect(visit.url("/workflows", id_prefix=typed.strip().rstrip("…") or None))
