"""Forks a set of workflows in one transaction, copying no checkpoint and no input. A single fork is a set of one."""

from itertools import islice, zip_longest
from math import inf
from operator import itemgetter
from typing import NamedTuple

import orjson

from forkflow.errors import ForkRefused
from forkflow.forks.cutting import Plan, finishes_cleanup, without
from forkflow.forks.planning import plan_all
from forkflow.forks.releasing import settles_its_entry, update_ledger
from forkflow.forks.request import SETTINGS, Request
from forkflow.model.checkpoint import STOPPED, SUCCESS, Checkpoint, first_seq
from forkflow.model.rules import dump_repeats
from forkflow.model.status import LIVE
from forkflow.store.connection import Connection
from forkflow.store.queries import fork as queries
from forkflow.store.queries.client import cancel
from forkflow.store.queries.fork import NewFork
from forkflow.store.queries.manage import keep_purges_out
from forkflow.store.queries.rulings import lock_children
from forkflow.store.queries.stopping import keep_cancelled
from forkflow.store.query import Store
from forkflow.store.statements import multirange
from forkflow.tuples import constructor
from forkflow.values.enum_names import merge_arguments

_new_fork = constructor(NewFork)


class Forked(NamedTuple):
    forks: dict[int, int]  # the key of each member's fork
    descendants: list[int]  # the keys of their children's forks
    refused: dict[int, ForkRefused]


async def fork_all(connection: Connection, request: Request, members: list[int], most: float = inf) -> Forked:
    """Call this inside a transaction. Past `most`, members that could be forked are left alone."""
    await keep_purges_out(connection)
    if request.cancel:
        # Holds their workers' writes back, so that the history that is cut is the whole history.
        await queries.lock_live(connection, members=members)
    elif request.rules.branch:
        await queries.lock_inputs(connection, members=members)
    plans = await plan_all(connection, request, members)
    if children := [
        key for plan in plans.own if plan.group.is_child and not request.is_for_children for key in plan.members
    ]:
        await lock_children(connection, keys=children)
        plans = await plan_all(connection, request, members)
    refused = plans.refused
    if sum(len(plan.members) for plan in plans.own) > most:
        in_turn = (key for keys in zip_longest(*(plan.members for plan in plans.own)) for key in keys if key)
        plans = await plan_all(connection, request, sorted(islice(in_turn, int(most))))  # some of each shape
        refused |= plans.refused
    forks = {}
    if done := [key for plan in plans.own if plan.group.superseded_by == request.key for key in plan.members]:
        forks = {row.source: row.key for row in await queries.successors(connection, sources=done)}
        plans.own = without(plans.own, set(done))
    live = [key for plan in plans.own if request.cancel and plan.group.status in LIVE for key in plan.members]
    if live:  # without their children, which the forks take over
        await queries.note_delays(connection, keys=live)
        await cancel(connection, keys=live, withdraw=False, by_parent=False)
    if forked := plans.own + plans.descendants:
        forks |= await _insert(connection, request, forked)
    if live and not request.is_for_children:
        await queries.hand_over_dedupe(connection, sources=live, forks=[forks[key] for key in live])
    if cleaning := [forks[key] for plan in plans.own if finishes_cleanup(request, plan.group) for key in plan.members]:
        await keep_cancelled(connection, keys=cleaning)
    if settings := request.settings:
        own = [forks[key] for plan in plans.own for key in plan.members]
        queue, timeout, priority = map(settings.get, SETTINGS)
        await queries.change_settings(connection, keys=own, queue=queue, timeout=timeout, priority=priority)
    if supplied := [(forks[plan.members[0]], row) for plan in forked for row in supplied_rows(plan)]:
        runs, checkpoints = zip(*supplied, strict=True)
        await queries.supply_results(connection, runs=runs, tokens=(), checkpoints=checkpoints)
    if not request.rules.branch:
        await update_ledger(connection, plans, forks, is_respawn=request.is_for_children)
    return Forked(forks, [forks.pop(key) for plan in plans.descendants for key in plan.members], refused)


async def fork_rows(store: Store, plans: list[Plan]) -> list[NewFork]:
    corrected = [plan.members[0] for plan in plans if plan.override.input is not None]
    inputs = {row.key: row.input for row in await queries.inputs(store, keys=corrected)} if corrected else {}
    rows = []
    for plan in plans:
        new_input = plan.override.input and _merge(inputs[plan.members[0]], plan.override.input)
        inherited, repeats = multirange(row.seq for row in plan.cut.kept), dump_repeats(plan.cut.repeats)
        rows += [_new_fork(key, plan.version, inherited, repeats, new_input) for key in plan.members]
    return sorted(rows, key=itemgetter(0))


def supplied_rows(plan: Plan) -> list[Checkpoint]:
    """The fork's first checkpoints, which hold the results that the operator supplied."""
    return [
        row._replace(
            seq=seq,
            status=SUCCESS,
            reacts_to=None,
            attempt=0,
            digest=None,
            value=plan.override.results[key],
            # So that no other call takes it. An older checkpoint has only its digest to say which effect it is.
            effect=(row.effect or row.digest)
            if row.once and (row.status == STOPPED or settles_its_entry(plan, row))
            else None,
        )
        for seq, (row, key) in enumerate(plan.cut.supplied.items(), first_seq(plan.group.generation + 1))
    ]


async def _insert(connection: Connection, request: Request, plans: list[Plan]) -> dict[int, int]:
    inserted = await queries.insert_forks(
        connection,
        request=request.key,
        in_bulk=request.statuses is not None,
        is_held=request.is_held,
        branch=request.rules.branch,
        trust=request.rules.trust_checkpoints,
        allow_new=orjson.dumps(request.rules.allow_new).decode() if request.rules.allow_new else None,
        forks=await fork_rows(connection, plans),
    )
    return dict(zip(inserted.sources, inserted.forks, strict=True))


def _merge(stored_input: str, corrections: str) -> str:
    changed, removed = orjson.loads(corrections)
    return orjson.dumps(merge_arguments(orjson.loads(stored_input), changed, removed)).decode()
