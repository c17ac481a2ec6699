"""Effects in doubt, and settling them from a provider's export."""

import json
from dataclasses import asdict

from starlette.responses import Response

import forkflow
from forkflow_console.dashboard.pages import forking
from forkflow_console.dashboard.pages.errors import status_of
from forkflow_console.dashboard.visit import Visit
from forkflow_console.settling import Reading, Settlement, settle_matches

_PAGE = 50


async def show(visit: Visit, problem: forkflow.ForkflowError | None = None) -> Response:
    doubts = await visit.client.doubts(visit.filter("page"))
    return visit.render(
        "doubts.html",
        status=status_of(problem) if problem else 200,
        doubts=doubts,
        steps=sorted({doubt.step for doubt in doubts}),
        versions=sorted({worker.version for worker in await visit.client.workers()}),
        pager=visit.pager(len(doubts), _PAGE),
        problem=problem,
    )


async def plan(visit: Visit) -> Response:
    """It changes nothing, and is a POST only for the sake of the file."""
    reading = Reading(
        step=visit.typed("step"),
        key_column=visit.typed("key_column"),
        match=visit.typed("match"),
        where=_lines(visit, "where"),
        every_row=bool(visit.typed("every_row")),
        result=_lines(visit, "result"),
        no_result=bool(visit.typed("no_result")),
        rerun_missing=visit.typed("which") == "missing",
    )
    try:
        return await _show_plan(visit, await settle_matches(visit.client, visit.filter(), visit.upload, reading))
    except forking.REFUSALS as problem:
        return await show(visit, problem)


async def confirm(visit: Visit) -> Response:
    try:
        settlement = Settlement(**json.loads(visit.typed("settlement") or ""))
    except (ValueError, TypeError):
        raise forkflow.InvalidArgument("That form holds no plan. Upload the export again.") from None
    try:
        options = forking.read_options([*_version(visit), *forking.conduct_of(visit)])
        return await forking.carry_out(visit, settlement.order(options))
    except forking.REFUSALS as problem:
        return await _show_plan(visit, settlement, problem)


async def _show_plan(visit: Visit, settlement: Settlement, problem: forkflow.ForkflowError | None = None) -> Response:
    found = await settlement.order(forking.read_options(_version(visit))).plan(visit.client)
    return visit.render(
        "settle.html",
        status=status_of(problem) if problem else 200,
        settlement=settlement,
        packed=json.dumps(asdict(settlement)),
        plan=found,
        problem=problem,
        typed=forking.typed_conduct(visit, found.selected),
    )


def _version(visit: Visit) -> list[tuple[str, str]]:
    return [(name, text) for name, text in visit.form if name == "fork.version"]


def _lines(visit: Visit, name: str) -> list[str]:
    return [line.strip() for line in (visit.typed(name) or "").splitlines() if line.strip()]
