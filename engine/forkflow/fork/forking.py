"""Forks a set of workflows in one transaction. A single fork is a set of one.

Workflows with the same shape of history are cut alike, so the cut is worked out once for each shape,
and the forks are inserted by one statement that copies no checkpoint and no input.
"""

from operator import itemgetter
from typing import NamedTuple

import orjson

from forkflow.errors import ForkRefused
from forkflow.fork.cut import Cut, SkipReason, Source, cut
from forkflow.fork.request import Override, Request
from forkflow.replay.blame import Verdict
from forkflow.replay.checkpoint import Checkpoint, first_position
from forkflow.replay.history import load_reopened
from forkflow.status import LIVE
from forkflow.store.link import Link, Row
from forkflow.store.statements import columns

_NO_OVERRIDE = Override()


class Forked(NamedTuple):
    forks: dict[int, int]  # the key of each fork, by its source's
    refused: dict[int, ForkRefused]


class Plan(NamedTuple):
    """A group of workflows from the `survey` statement, and how each of them is forked."""

    group: Row
    cut: Cut
    override: Override


async def fork_all(link: Link, request: Request, members: list[int]) -> Forked:
    """Call this inside a transaction."""
    if request.cancel:
        # Holds their workers' writes back, so that the history that is cut is the whole history.
        await link.fetch("lock_live", members=members)
    plans, refused = await plan_all(link, request, members)
    if not plans:
        return Forked({}, refused)
    if request.cancel:
        live = [key for plan in plans if plan.group["status"] in LIVE for key in plan.group["members"]]
        await link.fetch("cancel", keys=live, withdraw=False)
    forks = await _insert(link, request, plans)
    await _supply_results(link, plans, forks)
    return Forked(forks, refused)


async def plan_all(link: Link, request: Request, members: list[int]) -> tuple[list[Plan], dict[int, ForkRefused]]:
    """Decide what forking would do, and change nothing."""
    groups = await link.fetch("survey", members=members, overridden=list(request.overrides))
    unfinished = set()
    for recovery in {group["recovery"] for group in groups if group["recovery"] and request.statuses}:
        if (await link.fetch("recovery_state", request=recovery))[0]["state"] != "FINISHED":
            unfinished.add(recovery)

    refused: dict[int, ForkRefused] = {}
    eligible = {}
    for group in groups:
        if refusal := _refusal(group, request, unfinished):
            refused |= dict.fromkeys(group["members"], refusal)
        else:
            eligible[group["members"][0]] = group

    plans = []
    for key, checkpoints in await link.fetch("outlines", keys=list(eligible)) if eligible else ():
        group = eligible[key]
        rows = sorted(Checkpoint(*row) for row in checkpoints)
        source = Source(rows, Verdict.load(group["blame"]), group["failed_step"], load_reopened(group["reopened"]))
        override = request.overrides.get(group["id"], _NO_OVERRIDE)
        try:
            plans.append(Plan(group, cut(source, request.rules, override.results), override))
        except ForkRefused as refusal:
            refused |= dict.fromkeys(group["members"], refusal.with_traceback(None))
    return plans, refused


def _refusal(group: Row, request: Request, unfinished_recoveries: set[int]) -> ForkRefused | None:
    status, branching = group["status"], request.rules.branch
    if group["is_superseded"] and not branching:
        return ForkRefused("it has already been forked.", SkipReason.ALREADY_FORKED)
    if request.statuses is not None:
        if group["is_branch"]:
            return ForkRefused("it is a branch.", SkipReason.BRANCH)
        if status not in request.statuses:
            return ForkRefused(f"it is {status}.", SkipReason.NOT_FAILED)
        if group["recovery"] in unfinished_recoveries:
            return ForkRefused("its recovery hasn't finished.", SkipReason.IN_RECOVERY)
    if group["is_withdrawn"] and not branching:
        return ForkRefused("it was withdrawn before it started. Fork its source instead.", SkipReason.WITHDRAWN)
    if status in LIVE and not request.cancel and not branching:
        return ForkRefused(f"it is {status}. Pass cancel=True to cancel it and fork it.", SkipReason.LIVE)
    return None


async def _insert(link: Link, request: Request, plans: list[Plan]) -> dict[int, int]:
    corrected = [plan.group["members"][0] for plan in plans if plan.override.input is not None]
    inputs = {row["key"]: row["input"] for row in await link.fetch("inputs", keys=corrected)} if corrected else {}
    rows = []
    for group, decided, override in plans:
        # A member that was started before any worker claimed it has gained its version since.
        version = request.versions.get(group["workflow"], {}).get(group["version"], request.version or group["version"])
        new_input = override.input and _merge(inputs[group["members"][0]], override.input)
        shared = (version, decided.kept_as_ranges(), decided.reopened_as_json(), new_input)
        rows += [(key, *shared) for key in group["members"]]
    rows.sort(key=itemgetter(0))
    (inserted,) = await link.fetch(
        "insert_forks",
        request=request.key,
        in_bulk=request.statuses is not None,
        branch=request.rules.branch,
        trust=request.rules.trust_checkpoints,
        **columns(("source", "version", "inherited", "reopened", "input"), rows),
    )
    return dict(zip(inserted["sources"], inserted["forks"], strict=True))


def _merge(stored_input: str, corrections: str) -> str:
    return orjson.dumps(orjson.loads(stored_input) | orjson.loads(corrections)).decode()


async def _supply_results(link: Link, plans: list[Plan], forks: dict[int, int]) -> None:
    rows = [
        (fork, position, *row.call, row.once, row.began_after, row.within, override.results[row.name])
        for group, decided, override in plans
        if (fork := forks.get(group["members"][0]))
        for position, row in enumerate(sorted(decided.supplied), first_position(group["generation"] + 1))
    ]
    if rows:
        names = ("run", "position", "branch", "name", "occurrence", "once", "began_after", "within", "value")
        await link.fetch("supply_results", **columns(names, rows))
