"""Forks a set of workflows in one transaction, copying no checkpoint and no input. A single fork is a set of one."""

from itertools import islice, zip_longest
from math import inf
from operator import itemgetter
from typing import NamedTuple

import orjson

from forkflow.errors import ForkRefused
from forkflow.fork.planning import Plan, plan_all, without
from forkflow.fork.request import Request
from forkflow.replay.checkpoint import SUCCESS, Checkpoint, first_position
from forkflow.status import LIVE
from forkflow.store.link import Fetcher, Link
from forkflow.store.statements import columns, multirange


class Forked(NamedTuple):
    forks: dict[int, int]  # the key of each member's fork
    descendants: list[int]  # the keys of their children's forks
    refused: dict[int, ForkRefused]


class ForkRow(NamedTuple):
    source: int
    version: str
    inherited: str
    heritage: str | None
    input: str | None


async def fork_all(link: Link, request: Request, members: list[int], most: float = inf) -> Forked:
    """Call this inside a transaction. Past `most`, members that could be forked are left alone."""
    await link.fetch("keep_purges_out")
    if request.cancel:
        # Holds their workers' writes back, so that the history that is cut is the whole history.
        await link.fetch("lock_live", members=members)
    plans, descendants, refused = await plan_all(link, request, members)
    if sum(len(plan.members) for plan in plans) > most:
        in_turn = (key for keys in zip_longest(*(plan.members for plan in plans)) for key in keys if key)
        plans, descendants, _ = await plan_all(link, request, sorted(islice(in_turn, int(most))))  # some of each shape
    forks = {}
    if done := [key for plan in plans if plan.group["superseded_by"] == request.key for key in plan.members]:
        forks = {row["source"]: row["key"] for row in await link.fetch("successors", sources=done)}
        plans = without(plans, set(done))
    if request.cancel:  # without their children, which the forks take over
        live = [key for plan in plans if plan.group["status"] in LIVE for key in plan.members]
        await link.fetch("cancel", keys=live, withdraw=False, by_parent=False)
    if plans or descendants:
        forks |= await _insert(link, request, plans + descendants)
    if supplied := [(forks[plan.members[0]], *row) for plan in plans + descendants for row in supplied_rows(plan)]:
        await link.fetch("supply_results", **columns(("run", *Checkpoint._fields), supplied))
    return Forked(forks, [forks.pop(key) for plan in descendants for key in plan.members], refused)


async def fork_rows(store: Fetcher, plans: list[Plan]) -> list[ForkRow]:
    corrected = [plan.members[0] for plan in plans if plan.override.input is not None]
    inputs = {row["key"]: row["input"] for row in await store.fetch("inputs", keys=corrected)} if corrected else {}
    rows = []
    for plan in plans:
        new_input = plan.override.input and _merge(inputs[plan.members[0]], plan.override.input)
        shared = (plan.version, multirange(plan.cut.kept), plan.cut.heritage.dump(), new_input)
        rows += [tuple.__new__(ForkRow, (key, *shared)) for key in plan.members]
    return sorted(rows, key=itemgetter(0))


def supplied_rows(plan: Plan) -> list[Checkpoint]:
    """The fork's first checkpoints, which hold the results that the operator supplied."""
    return [
        row._replace(position=position, status=SUCCESS, reacts_to=None, value=plan.override.results[key])
        for position, (row, key) in enumerate(plan.cut.supplied.items(), first_position(plan.source.generation + 1))
    ]


async def _insert(link: Link, request: Request, plans: list[Plan]) -> dict[int, int]:
    (inserted,) = await link.fetch(
        "insert_forks",
        request=request.key,
        in_bulk=request.statuses is not None,
        is_held=request.is_held,
        branch=request.rules.branch,
        trust=request.rules.trust_checkpoints,
        **columns(ForkRow._fields, await fork_rows(link, plans)),
    )
    return dict(zip(inserted["sources"], inserted["forks"], strict=True))


def _merge(stored_input: str, corrections: str) -> str:
    changed, removed = orjson.loads(corrections)
    merged = orjson.loads(stored_input) | changed
    return orjson.dumps({name: tree for name, tree in merged.items() if name not in removed}).decode()
