"""Moves live workflows to another version under the same id, if their histories fit its code.

A client or an adopting worker stores batches of workflows. Workers of the target version replay and move them.
"""

import asyncio
from dataclasses import dataclass
from secrets import token_hex
from time import monotonic

import orjson

from forkflow.histories.exporting import read_histories
from forkflow.histories.fitting import find_misfits
from forkflow.model.app import App
from forkflow.model.filter import Filter
from forkflow.model.problems import Problem, Problems
from forkflow.model.rules import BUILT_IN_STEPS
from forkflow.replay.dry_run import Misfit
from forkflow.store.connection import Connection
from forkflow.store.database import Database, back_off
from forkflow.store.hints import Hint
from forkflow.store.queries import upgrade as queries
from forkflow.store.queries.upgrade import Batch, Fit, Upgradable, UpgradeLane, WithoutTarget

BATCH_SIZE = 500
PATIENCE_SECONDS = 30.0


@dataclass(frozen=True)
class Upgrade:
    """What `Client.upgrade` did.

    Attributes:
        upgraded: How many workflows moved.
        problems: Why others stay where they are, the commonest first.
        pending: How many are still running, or not yet reached. Workers upgrade each when it next waits.
    """

    upgraded: int
    problems: list[Problem]
    pending: int


async def upgrade(database: Database, filter: Filter, version: str | None) -> Upgrade:
    """Waits for the workers for as long as they make progress."""
    request = token_hex(16)
    await queries.request_upgrade(
        database, where=filter.conditions(), request=request, target=version, size=BATCH_SIZE, is_awaited=True
    )
    database.hints.announce(Hint.UPGRADE)
    pauses, last, changed_at = back_off(0.25), None, monotonic()
    while (progress := await queries.upgrade_progress(database, request=request)).pending:
        if progress != last:
            last, changed_at = progress, monotonic()
        elif monotonic() > changed_at + PATIENCE_SECONDS:
            break
        await asyncio.sleep(next(pauses))
    problems = Problems()
    for stored in await queries.upgrade_problems(database, request=request):
        problems.merge(Problem(**orjson.loads(stored) | {"remedies": ()}))
    for lane in await queries.without_target(database, request=request, target=version):
        problems.merge(_no_worker_for(lane, version))
    await queries.forget_upgrade(database, request=request)
    return Upgrade(progress.upgraded, problems.commonest_first(), progress.pending)


async def adopt(database: Database, lane: UpgradeLane, version: str) -> None:
    """Every worker of a version makes the same request, so that it is stored once."""
    orphans = Filter(workflow=lane.workflow, version=lane.version, queue=lane.queue, status=["PENDING", "WAITING"])
    await queries.request_upgrade(
        database,
        where=orphans.conditions(),
        request=repr((*lane, version)),
        target=version,
        size=BATCH_SIZE,
        is_awaited=False,
    )


async def upgrade_batch(database: Database, app: App, batch: Batch) -> list[Problem]:
    """Those that are running, or that change meanwhile, stay in the batch. Needs the loop hooks."""
    live = await queries.upgrade_candidates(database, keys=batch.members, version=batch.source)
    at_rest = {row.id: row for row in live if not row.is_running}
    misfits: dict[Upgradable, Misfit | None] = {
        row: held for row in at_rest.values() if row.hold_before and (held := _held_for_good(app, row))
    }
    sizes = [(row.key, row.size) for row in at_rest.values() if row not in misfits]
    async for recordings in read_histories(database, sizes):
        found = await find_misfits(app, recordings)
        misfits.update(zip((at_rest[each.id] for each in recordings), found, strict=True))
    verdicts = [
        Fit(row.key, row.revision, *(misfit[:2] if misfit else (None, None))) for row, misfit in misfits.items()
    ]

    async def commit(connection: Connection) -> list[Problem]:
        settled = set(await queries.apply_verdicts(connection, verdicts=verdicts, version=app.version))
        grouped = Problems()
        for row, misfit in misfits.items():
            if misfit and row.key in settled:
                grouped.add(batch.workflow, row.id, misfit.step, misfit.error, misfit.message, ())
        problems = grouped.commonest_first()
        await queries.note_upgraded(
            connection,
            batch=batch,
            left=[row.key for row in live if row.key not in settled],
            upgraded=len(settled) - sum(problem.count for problem in problems),
            problems=[orjson.dumps(problem).decode() for problem in problems],
        )
        return problems

    problems = await database.transact(commit)
    database.hints.announce(Hint.WORK)
    return problems


def _no_worker_for(lane: WithoutTarget, version: str | None) -> Problem:
    if lane.is_known:
        target = f"version {version!r}" if version else "the current version"
        error, message = "UnservedQueue", f"No live worker of {target} serves the queue {lane.queue!r}."
    else:
        target = f" of version {version!r}" if version else ""
        error, message = "UnknownWorkflow", f"No live worker{target} has the workflow {lane.workflow!r}."
    return Problem(lane.workflow, None, error, message, lane.count, lane.sample_ids)


def _held_for_good(app: App, row: Upgradable) -> Misfit | None:
    if (step := row.hold_before) in app.steps or step in app.workflows or step in BUILT_IN_STEPS:
        return None
    return Misfit(step, "Held", f"A recovery holds it before {step!r}, which this version lacks. Release that first.")
