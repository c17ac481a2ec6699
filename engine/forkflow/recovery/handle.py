"""A recovery is a bulk fork that lives in the database. This is a handle on one."""

import asyncio
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import Any, Self

import orjson

from forkflow.errors import InvalidArgument, NotFound
from forkflow.limits import Duration, check_text, within
from forkflow.model.progress import Progress, RecoveryState
from forkflow.model.rules import SkipReason
from forkflow.recovery.driving import Driver
from forkflow.runs.cancelling import announce_cancellation, withdraw_forks
from forkflow.store.connection import Connection
from forkflow.store.database import Database, back_off
from forkflow.store.hints import Hint
from forkflow.store.queries import recovery as queries


@dataclass(frozen=True)
class RecoveryInfo:
    id: str
    by: str
    created_at: datetime
    reason: str | None
    filter: dict[str, Any]
    options: dict[str, Any]
    versions: dict[str, list[str]]  # that the forks of each workflow run on
    progress: Progress


class Recovery:
    """Dropping the handle, or the process, doesn't stop the recovery."""

    def __init__(self, database: Database, id: str, warnings: list[str] | None = None) -> None:
        self._database = database
        self.id = id
        self.warnings: list[str] = warnings or []

    def __repr__(self) -> str:
        return f"<recovery {self.id}>"

    def __await__(self) -> Generator[Any, None, Self]:
        """`await client.recovery(id)` checks that it exists."""
        yield from self._key().__await__()
        return self

    async def get(self) -> RecoveryInfo:
        return await recovery_info(self._database, await self._find())

    async def versions(self) -> dict[str, list[str]]:
        return _versions(await self._find())

    async def progress(self) -> Progress:
        return await queries.progress(self._database, request=await self._key())

    async def enqueued(self, timeout: Duration | None = None) -> Progress:
        """Wait until every fork exists, or the recovery stops. Helps to create them."""
        return await self._wait_out({RecoveryState.FORKING}, timeout)

    async def finished(self, timeout: Duration | None = None) -> Progress:
        """Wait until every fork has ended, or the recovery is paused or cancelled."""
        return await self._wait_out({RecoveryState.FORKING, RecoveryState.RUNNING}, timeout)

    async def pause(self, reason: str = "It was paused by hand.") -> None:
        """Make no more forks, and hold those that haven't started."""
        key, reason = await self._key(), check_text("reason", reason)

        async def pause(connection: Connection) -> None:
            await queries.lock_recovery(connection, request=key)
            await queries.pause_recovery(connection, request=key, reason=reason, by_hand=True)

        await self._database.transact(pause)

    async def resume(self) -> None:
        """Go on from a pause. That overrules the canary or failure rate that caused it, or releases the hold."""
        key = await self._key()

        async def resume(connection: Connection) -> None:
            recovery = await queries.lock_recovery(connection, request=key)
            if recovery.is_cancelled:
                raise InvalidArgument(f"Recovery {self.id!r} was cancelled. Start a new one.")
            progress = await queries.progress(connection, request=key)
            if progress.state != RecoveryState.PAUSED:
                return
            controls, is_at_hold = orjson.loads(recovery.controls), recovery.paused_because is None
            await queries.resume_recovery(
                connection,
                request=key,
                release=is_at_hold,
                afresh=is_at_hold or not recovery.paused_by_hand,
                failed=progress.failed,
                succeeded=progress.succeeded,
                canary_timeout=controls["canary"] and controls["canary_timeout"],
            )

        await self._database.transact(resume)
        self._database.hints.announce(Hint.WORK)
        self._database.hints.announce(Hint.RECOVERY)

    async def cancel(self) -> Progress:
        """Skip the members that are left, withdraw the forks that haven't started, and cancel those that are held."""
        key = await self._key()

        async def cancel(connection: Connection) -> None:
            await queries.lock_recovery(connection, request=key)
            keys = await queries.cancel_recovery(connection, request=key, reason=SkipReason.CANCELLED)
            await withdraw_forks(connection, keys)

        await self._database.transact(cancel)
        announce_cancellation(self._database.hints)
        return await self.progress()

    async def _wait_out(self, states: set[RecoveryState], timeout: Duration | None) -> Progress:
        key, pauses = await self._key(), back_off(0.05)
        driver = await Driver.load(self._database, key)
        state: str | None = RecoveryState.FORKING

        async with within(timeout, f"Recovery {self.id!r} is still under way, and goes on without this caller."):
            while True:
                if state == RecoveryState.FORKING or driver.has_guards:
                    await driver.advance_fully()
                began = monotonic()
                state = await queries.recovery_state(self._database, request=key)
                if state not in states and (progress := await self.progress()).state not in states:
                    return progress
                # However long the check takes, it gets a small share of the database's time.
                await asyncio.sleep(max(next(pauses), 5 * (monotonic() - began)))

    async def _key(self) -> int:
        return (await self._find()).key

    async def _find(self) -> queries.RecoveryDetails:
        if row := await queries.find_recovery(self._database, id=self.id):
            return row
        raise NotFound(f"There is no recovery with the id {self.id!r}. List the recoveries to find its id.")


async def recovery_info(database: Database, row: queries.RecoveryDetails) -> RecoveryInfo:
    options = orjson.loads(row.options) | orjson.loads(row.controls)
    progress = await queries.progress(database, request=row.key)
    filter = orjson.loads(row.filter)
    return RecoveryInfo(row.id, row.forked_by, row.created_at, row.reason, filter, options, _versions(row), progress)


def _versions(row: queries.RecoveryDetails) -> dict[str, list[str]]:
    return {workflow: sorted(set(chosen.values())) for workflow, chosen in orjson.loads(row.versions).items()}
