"""Forks a set of workflows in one transaction, copying no checkpoint and no input. A single fork is a set of one."""

from operator import itemgetter
from typing import NamedTuple

import orjson

from forkflow.errors import ForkRefused
from forkflow.fork.planning import Plan, plan_all
from forkflow.fork.request import Request
from forkflow.replay.checkpoint import first_position
from forkflow.status import LIVE
from forkflow.store.link import Link
from forkflow.store.statements import columns, multirange


class Forked(NamedTuple):
    forks: dict[int, int]  # the key of each member's fork
    refused: dict[int, ForkRefused]


async def fork_all(link: Link, request: Request, members: list[int]) -> Forked:
    """Call this inside a transaction."""
    await link.fetch("keep_purges_out")
    if request.cancel:
        # Holds their workers' writes back, so that the history that is cut is the whole history.
        await link.fetch("lock_live", members=members)
    plans, descendants, refused = await plan_all(link, request, members)
    if not plans:
        return Forked({}, refused)
    if request.cancel:  # without their children, which the forks take over
        live = [key for plan in plans if plan.group["status"] in LIVE for key in plan.members]
        await link.fetch("cancel", keys=live, withdraw=False)
    forks = await _insert(link, request, plans + descendants)
    await _supply_results(link, plans, forks)
    return Forked({key: forks[key] for plan in plans for key in plan.members} if descendants else forks, refused)


async def _insert(link: Link, request: Request, plans: list[Plan]) -> dict[int, int]:
    corrected = [plan.members[0] for plan in plans if plan.override.input is not None]
    inputs = {row["key"]: row["input"] for row in await link.fetch("inputs", keys=corrected)} if corrected else {}
    rows = []
    for plan in plans:
        new_input = plan.override.input and _merge(inputs[plan.members[0]], plan.override.input)
        shared = (plan.version, multirange(plan.cut.kept), plan.cut.heritage.dump(), new_input)
        rows += [(key, *shared) for key in plan.members]
    rows.sort(key=itemgetter(0))
    (inserted,) = await link.fetch(
        "insert_forks",
        request=request.key,
        in_bulk=request.statuses is not None,
        branch=request.rules.branch,
        trust=request.rules.trust_checkpoints,
        **columns(("source", "version", "inherited", "heritage", "input"), rows),
    )
    return dict(zip(inserted["sources"], inserted["forks"], strict=True))


def _merge(stored_input: str, corrections: str) -> str:
    changed, removed = orjson.loads(corrections)
    merged = orjson.loads(stored_input) | changed
    return orjson.dumps({name: tree for name, tree in merged.items() if name not in removed}).decode()


async def _supply_results(link: Link, plans: list[Plan], forks: dict[int, int]) -> None:
    rows = [
        (forks[plan.members[0]], position, *row.call, row.once, row.began_after, row.within, row.kind, row.place, value)
        for plan in plans
        for position, row in enumerate(plan.cut.supplied, first_position(plan.group["generation"] + 1))
        if (value := plan.override.results[row.name])
    ]
    if rows:
        names = ("run", "position", "branch", "name", "occurrence", "once", "began_after", "within", "kind", "place")
        await link.fetch("supply_results", **columns((*names, "value"), rows))
