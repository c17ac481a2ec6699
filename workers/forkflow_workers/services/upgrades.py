"""A worker's part in upgrades: it replays workflows of other versions, and takes over those that fit."""

import asyncio
from time import monotonic
from typing import NoReturn

from forkflow.histories import upgrading
from forkflow.log import logger
from forkflow.model.app import App
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint
from forkflow.store.queries import upgrade as queries
from forkflow.store.queries.claim import Abilities
from forkflow_workers.services.outage import repeat


async def take_over(database: Database, app: App) -> NoReturn:
    alarm = database.hints.alarm(Hint.UPGRADE)

    async def turn() -> None:
        batch = await queries.take_upgrade_batch(database, version=app.version, workflows=list(app.workflows))
        if batch is None:
            return await alarm.wait_at_most(4 * POLL_SECONDS)
        for problem in await upgrading.upgrade_batch(database, app, batch):
            logger().warning(
                "These workflows don't fit this version, and stay on theirs",
                workflow=batch.workflow,
                version=batch.source,
                step=problem.step,
                error=problem.error,
                count=problem.count,
                sample_ids=problem.sample_ids,
            )
        return None

    await repeat("upgrades", turn)


async def adopt(database: Database, abilities: Abilities) -> NoReturn:
    async def turn() -> None:
        began = monotonic()
        for lane in await queries.lanes_to_adopt(database, abilities=abilities):
            await upgrading.adopt(database, lane, abilities.version)
            database.hints.announce(Hint.UPGRADE)
        # Misfits are passed over on each turn, and there may be many.
        await asyncio.sleep(max(POLL_SECONDS, 10 * (monotonic() - began)))

    await repeat("adoption", turn)
