"""A worker's part in recoveries: it carries them on, and replays forks for plans."""

import asyncio
from time import monotonic
from typing import Any, NoReturn

import orjson

from forkflow.definitions.app import App
from forkflow.fork.forking import ForkRow
from forkflow.recovery.driving import Driver
from forkflow.replay.checkpoint import LIGHT_BYTES, Claim, first_position
from forkflow.replay.rehearsal import rehearse
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Topic
from forkflow.store.statements import columns
from forkflow_workers.services.outage import repeat

_WATCH_SECONDS = 0.05


async def drive(database: Database) -> NoReturn:
    alarm = database.hints.alarm(Topic.RECOVERY)
    drivers: dict[int, Driver] = {}

    async def turn() -> None:
        nonlocal drivers
        active = [row["request"] for row in await database.fetch("active_recoveries")]
        drivers = {key: drivers.get(key) or await Driver.load(database, key) for key in active}
        if not any([await driver.advance() for driver in drivers.values()]):
            await alarm.wait_at_most(_WATCH_SECONDS if drivers else POLL_SECONDS)

    await repeat("recoveries", turn)


async def settle(database: Database) -> NoReturn:
    async def turn() -> None:
        began = monotonic()
        await database.fetch("settle_chunks")
        await asyncio.sleep(max(POLL_SECONDS, 50 * (monotonic() - began)))

    await repeat("recoveries", turn)


async def rehearse_for_plans(database: Database, app: App) -> NoReturn:
    alarm = database.hints.alarm(Topic.REHEARSAL)

    async def turn() -> None:
        for key, task in await database.fetch("take_rehearsal", workflows=list(app.workflows), version=app.version):
            answer = await _misfits(database, app, orjson.loads(task), LIGHT_BYTES)
            await database.fetch("answer_rehearsal", key=key, answer=orjson.dumps(answer).decode())
            return
        await alarm.wait_at_most(4 * POLL_SECONDS)

    await repeat("rehearsals", turn)


async def _misfits(database: Database, app: App, task: dict[str, Any], light_bytes: int | None) -> list[Any]:
    """The light ones are replayed all at once, and the large ones each by itself."""
    claims = await _claims(database, task, light_bytes)
    misfits = await asyncio.gather(*(rehearse(app, claim) for claim in claims))
    answer = [(claim.id, *misfit) for claim, misfit in zip(claims, misfits, strict=True) if misfit]
    done = {claim.key for claim in claims}
    for fork in task["forks"] if light_bytes else ():
        if fork[0] not in done:
            answer += await _misfits(database, app, task | {"forks": [fork]}, None)
    return answer


async def _claims(database: Database, task: dict[str, Any], light_bytes: int | None) -> list[Claim]:
    """The claims that these forks would have, if they existed."""
    forks = {fork[0]: (ForkRow(*fork[:-1]), fork[-1]) for fork in task["forks"]}
    claims = []
    for row in await database.fetch(
        "would_be_claims", light_bytes=light_bytes, **columns(ForkRow._fields, (fork for fork, _ in forks.values()))
    ):
        if (claim := Claim._make(row)).input is None:
            continue
        fork, supplied = forks[claim.key]
        claims.append(
            claim._replace(
                input=fork.input or claim.input,
                heritage=fork.heritage,
                trusted_below=first_position(claim.generation) if task["trust"] else claim.trusted_below,
                checkpoints=[*(claim.checkpoints or ()), *map(tuple, supplied)],
            )
        )
    return claims
