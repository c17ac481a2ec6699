"""A worker's part in recoveries: it carries them on, and replays forks for plans."""

import asyncio
from time import monotonic
from typing import Any, NoReturn

import orjson

from forkflow.errors import DatabaseError
from forkflow.model.app import App
from forkflow.recovery.driving import RecoveryDriver
from forkflow.recovery.dry_runs import ForkToTry, load_question
from forkflow.replay.dry_run import try_fork
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint
from forkflow.store.queries import triage as queries
from forkflow.store.queries.recovery import active_recoveries, settle_chunks
from forkflow.store.queries.rewriting import salts_of_trees
from forkflow_workers.services.outage import repeat

_WATCH_SECONDS = 0.05


async def drive(database: Database) -> NoReturn:
    alarm = database.hints.alarm(Hint.RECOVERY)
    drivers: dict[int, RecoveryDriver] = {}

    async def turn() -> None:
        nonlocal drivers
        active = await active_recoveries(database)
        drivers = {key: drivers.get(key) or await RecoveryDriver.load(database, key) for key in active}
        is_further, failure = False, None
        for driver in drivers.values():
            try:
                is_further |= await driver.advance()
            except DatabaseError as error:  # a recovery that the database keeps refusing mustn't hold up the others
                failure = error
        if is_further:
            return
        if failure:
            raise failure
        await alarm.wait_at_most(_WATCH_SECONDS if drivers else POLL_SECONDS)

    await repeat("recoveries", turn)


async def settle(database: Database) -> NoReturn:
    async def turn() -> None:
        began = monotonic()
        await settle_chunks(database)
        await asyncio.sleep(max(POLL_SECONDS, 50 * (monotonic() - began)))

    await repeat("recoveries", turn)


async def dry_run_for_plans(database: Database, app: App) -> NoReturn:
    alarm = database.hints.alarm(Hint.DRY_RUN)

    async def turn() -> None:
        if asked := await queries.take_dry_run(database, workflows=list(app.workflows), version=app.version):
            answer = await _misfits(database, app, *load_question(asked.forks))
            await queries.answer_dry_run(database, key=asked.key, answer=orjson.dumps(answer).decode())
        else:
            await alarm.wait_at_most(4 * POLL_SECONDS)

    await repeat("dry runs", turn)


async def _misfits(
    database: Database, app: App, forks: list[ForkToTry], trust: bool, only_light: bool = True
) -> list[Any]:
    """The light ones are replayed all at once, and the large ones each by itself."""
    rows, by_source = [fork.row for fork in forks], {fork.row.source: fork for fork in forks}
    claims = [
        claim._replace(checkpoints=[*(claim.checkpoints or ()), *map(tuple, by_source[claim.run].supplied)])
        for claim in await queries.would_be_claims(database, forks=rows, trust=trust, only_light=only_light)
        if claim.input is not None
    ]
    salts = dict(await salts_of_trees(database, roots=[claim.root for claim in claims]))
    tries = (try_fork(app, claim, salts.get(claim.root), by_source[claim.run].effects_beyond_cut) for claim in claims)
    misfits = await asyncio.gather(*tries)
    answer = [(claim.id, *misfit) for claim, misfit in zip(claims, misfits, strict=True) if misfit]
    done = {claim.run for claim in claims}
    for fork in forks:
        if only_light and fork.row.source not in done:
            answer += await _misfits(database, app, [fork], trust, only_light=False)
    return answer
