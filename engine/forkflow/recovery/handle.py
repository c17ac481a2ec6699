"""A recovery is a bulk fork that lives in the database. This is a handle on one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import Any, Self, TypeAlias

import orjson

from forkflow.errors import ControlRefused, NotFound
from forkflow.limits import Duration, within
from forkflow.model.actions import NewAction, new_action
from forkflow.model.progress import Progress, RecoveryState
from forkflow.model.rules import SkipReason
from forkflow.recovery.driving import RecoveryDriver
from forkflow.recovery.guard import read_progress
from forkflow.recovery.holds import HeldCall, held_calls
from forkflow.runs.cancelling import announce_cancellation, withdraw_forks
from forkflow.store.connection import Connection
from forkflow.store.database import Database, back_off
from forkflow.store.hints import Hint
from forkflow.store.queries import recovery as queries
from forkflow.store.queries.actions import actions_on, has_action, record_action

_OVER = (RecoveryState.FINISHED, RecoveryState.CANCELLED)
# Returns whether it did anything.
_Change: TypeAlias = Callable[[Connection, int, queries.RecoveryStanding, Progress], Awaitable[bool]]


@dataclass(frozen=True)
class RecoveryInfo:
    """One recovery.

    Attributes:
        id: Its id.
        by: Who made it.
        created_at: When.
        reason: Why.
        filter: The fields of the filter that chose its members.
        options: The options that it forks with.
        versions: The versions that the forks of each workflow run on.
        progress: How far it has got.
    """

    id: str
    by: str
    created_at: datetime
    reason: str | None
    filter: dict[str, Any]
    options: dict[str, Any]
    versions: dict[str, list[str]]
    progress: Progress


class Recovery:
    """A handle on a recovery, which forks many workflows. `Client.fork_many` and `Client.recovery` give one.

    Dropping the handle, or the process, doesn't stop the recovery. Its methods raise `NotFound` if it doesn't exist.

    Attributes:
        id: The recovery's id.
        warnings: What to know about a new one, such as that no live worker has its version.
    """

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
        """Who made the recovery, what it forks, and how far it has got."""
        return await recovery_info(self._database, await self._find())

    async def versions(self) -> dict[str, list[str]]:
        """The versions that the forks of each workflow run on."""
        return _versions(await self._find())

    async def progress(self) -> Progress:
        """How far it has got."""
        return await read_progress(self._database, await self._key())

    async def enqueued(self, timeout: Duration | None = None) -> Progress:
        """Wait until every fork exists, or the recovery stops. Helps to create them.

        Raises:
            ResultTimeout: `timeout` ran out. The recovery goes on.
        """
        return await self._wait_out({RecoveryState.FORKING}, timeout)

    async def finished(self, timeout: Duration | None = None) -> Progress:
        """Wait until every fork has ended, or the recovery is paused or cancelled.

        Raises:
            ResultTimeout: `timeout` ran out. The recovery goes on.
        """
        return await self._wait_out({RecoveryState.FORKING, RecoveryState.RUNNING}, timeout)

    async def held(self) -> AsyncIterator[HeldCall]:
        """The calls that wait at the hold, each with its arguments and those of its source."""
        async for call in held_calls(self._database, await self._key()):
            yield call

    async def pause(self, reason: str | None = None, *, by: str | None = None, revision: int | None = None) -> None:
        """Make no more forks, and keep back those that haven't started.

        Args:
            reason: Why, for the record.
            by: Who, for the record. The default is user@host.
            revision: That of the `Progress` which this answers.

        Raises:
            ControlRefused: It has been paused, resumed, released or cancelled since that revision, or has ended since.
        """

        async def pause(connection: Connection, key: int, _: queries.RecoveryStanding, progress: Progress) -> bool:
            if progress.state in _OVER:
                return False
            why = reason or f"It was paused by {by or 'hand'}."
            await queries.pause_recovery(connection, request=key, reason=why, by_hand=True, is_failing=False)
            return True

        await self._steer(new_action("pause", "recovery", self.id, by, reason), revision, pause)

    async def resume(self, reason: str | None = None, *, by: str | None = None, revision: int | None = None) -> None:
        """Go on from a pause, overruling the canary or failure rate that caused it.

        `reason`, `by` and `revision` are as for `pause`.

        Raises:
            ControlRefused: It is at a hold, which only `release` lifts, or it was cancelled.
        """

        async def resume(
            connection: Connection, key: int, recovery: queries.RecoveryStanding, progress: Progress
        ) -> bool:
            if progress.is_at_hold:
                raise ControlRefused(f"{progress.reason} Resuming doesn't lift a hold: check them, and release it.")
            if is_paused := progress.state == RecoveryState.PAUSED:
                await _go_on(connection, key, recovery, progress)
            return is_paused

        await self._steer(new_action("resume", "recovery", self.id, by, reason), revision, resume)

    async def release(self, reason: str | None = None, *, by: str | None = None, revision: int | None = None) -> None:
        """Let the held calls be made, under the canary and the rate again.

        `reason`, `by` and `revision` are as for `pause`.

        Raises:
            ControlRefused: It hasn't reached a hold, or it was cancelled.
        """

        async def release(
            connection: Connection, key: int, recovery: queries.RecoveryStanding, progress: Progress
        ) -> bool:
            if not (progress.is_at_hold or recovery.is_releasing):
                now = progress.reason or f"It is {progress.state}."
                raise ControlRefused(f"Recovery {self.id!r} isn't waiting at a hold, so nothing was released. {now}")
            if progress.is_at_hold:
                await _go_on(connection, key, recovery, progress)
            return progress.is_at_hold

        await self._steer(new_action("release", "recovery", self.id, by, reason), revision, release)

    async def cancel(
        self, reason: str | None = None, *, by: str | None = None, revision: int | None = None
    ) -> Progress:
        """Skip the members that are left, withdraw the forks that haven't started, and cancel those that are held.

        `reason`, `by`, `revision` and the errors are as for `pause`.
        """

        async def cancel(connection: Connection, key: int, _: queries.RecoveryStanding, progress: Progress) -> bool:
            keys = await queries.cancel_recovery(connection, request=key, reason=SkipReason.CANCELLED)
            await withdraw_forks(connection, keys)
            return progress.state not in _OVER

        await self._steer(new_action("cancel", "recovery", self.id, by, reason), revision, cancel)
        announce_cancellation(self._database.hints)
        return await self.progress()

    async def _steer(self, action: NewAction, revision: int | None, change: _Change) -> None:
        """Check the state, change it and record who did, all under the recovery's lock."""
        key = await self._key()

        async def steer(connection: Connection) -> None:
            recovery = await queries.lock_recovery(connection, request=key)
            if await has_action(connection, id=action.id):  # an earlier try committed, and its reply was lost
                return
            progress = await queries.progress(connection, request=key)
            if revision not in (None, progress.revision):
                raise ControlRefused(await self._what_changed(connection))
            if recovery.is_cancelled and action.verb in ("resume", "release"):
                raise ControlRefused(f"Recovery {self.id!r} was cancelled. Start a new one.")
            if await change(connection, key, recovery, progress):
                await record_action(connection, action=action)
            elif revision is not None:
                raise ControlRefused(f"Recovery {self.id!r} is {progress.state}, so there is nothing to {action.verb}.")

        await self._database.transact(steer)
        self._database.hints.announce(Hint.WORK)
        self._database.hints.announce(Hint.RECOVERY)

    async def _what_changed(self, connection: Connection) -> str:
        last = await actions_on(connection, kind="recovery", subject=self.id, before=2**63 - 1, limit=1)
        latest = "".join(f" Its latest action is a {each.verb} by {each.by or 'its own guard'}." for each in last)
        return f"Recovery {self.id!r} has changed since you looked, so nothing was done.{latest} Look at it again."

    async def _wait_out(self, states: set[RecoveryState], timeout: Duration | None) -> Progress:
        key, pauses = await self._key(), back_off(0.05)
        driver = await RecoveryDriver.load(self._database, key)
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


async def _go_on(connection: Connection, key: int, recovery: queries.RecoveryStanding, progress: Progress) -> None:
    controls = orjson.loads(recovery.controls)
    await queries.resume_recovery(
        connection,
        request=key,
        release=progress.is_at_hold,
        afresh=progress.is_at_hold or not recovery.paused_by_hand,
        failed=progress.failed,
        succeeded=progress.succeeded,
        canary_timeout=controls["canary"] and controls["canary_timeout"],
    )


async def recovery_info(database: Database, row: queries.RecoveryDetails) -> RecoveryInfo:
    options = orjson.loads(row.options) | orjson.loads(row.controls)
    progress = await read_progress(database, row.key)
    filter = orjson.loads(row.filter)
    return RecoveryInfo(row.id, row.forked_by, row.created_at, row.reason, filter, options, _versions(row), progress)


def _versions(row: queries.RecoveryDetails) -> dict[str, list[str]]:
    return {workflow: sorted(set(chosen.values())) for workflow, chosen in orjson.loads(row.versions).items()}
