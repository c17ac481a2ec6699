"""Carries a recovery on. Every worker and every waiting caller may do that at once, and none has to."""

import asyncio
from math import floor, inf
from time import monotonic

import orjson

from forkflow.forks.forking import fork_all
from forkflow.forks.request import Request
from forkflow.model.actions import new_action
from forkflow.model.progress import Progress, RecoveryState
from forkflow.recovery.controls import Controls
from forkflow.recovery.guard import FailureCount
from forkflow.runs.cancelling import announce_cancellation
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries import recovery as queries
from forkflow.store.queries.actions import record_action
from forkflow.store.queries.fork import request as stored_request

_AT_ONCE = 2  # one chunk is decided here while the server inserts the other
_CHECK_SECONDS = 0.05
_BURST_SECONDS = 0.2  # the most of a rate that may be saved up
_BESIDE_LIVE = 250  # members in one transaction while there is live traffic
_REST_BESIDE_LIVE = 4  # from the start of one to the next, in times as long as it took
_RELEASED_AT_ONCE = 2500


class RecoveryDriver:
    def __init__(self, database: Database, request: Request, controls: Controls) -> None:
        self._database, self._request, self._controls = database, request, controls

    @classmethod
    async def load(cls, database: Database, key: int) -> "RecoveryDriver":
        row = await stored_request(database, key=key)
        controls = Controls(**orjson.loads((await queries.recovery(database, request=key)).controls))
        request = Request.load(row)
        request.is_held = controls.hold_before is not None
        return cls(database, request, controls)

    @property
    def has_guards(self) -> bool:
        return self._controls.max_failure_rate is not None or self._request.is_held

    async def advance_fully(self) -> None:
        async def drive() -> None:
            while await self.advance():
                pass

        for error in filter(None, await asyncio.gather(*(drive() for _ in range(_AT_ONCE)), return_exceptions=True)):
            raise error

    async def advance(self) -> bool:
        """Check on the forks and make some more. Returns whether it got anywhere."""
        await self._database.transact(self._check)
        if did_fork := await self._database.transact(self._fork_some):
            self._database.hints.announce(Hint.WORK)
            if self._request.is_held:
                self._database.hints.announce(Hint.WAKEUP)
            if self._request.cancel:
                announce_cancellation(self._database.hints)
        return did_fork

    async def _fork_some(self, connection: Connection) -> bool:
        key, controls = self._request.key, self._controls
        gives_way = await queries.has_live_traffic(connection)
        is_rationed = bool(controls.canary or controls.rate or gives_way)
        # A pause waits for this lock. Where forks are rationed, so does every other driver.
        recovery = await (queries.lock_recovery if is_rationed else queries.share_recovery)(connection, request=key)
        if recovery.is_stopped or (allowance := await self._allowance(connection, recovery)) < 1:
            return False
        if gives_way and recovery.seconds_overdue < 0:
            return False
        began = monotonic()
        if recovery.is_releasing:
            count = await queries.release_held(connection, request=key, limit=int(min(allowance, _RELEASED_AT_ONCE)))
            is_further = count > 0
        else:
            is_further, count = await self._fork_chunk(connection, allowance, _BESIDE_LIVE if gives_way else None)
        if is_further and is_rationed:
            rest = _REST_BESIDE_LIVE * (monotonic() - began) if gives_way else 0
            seconds, burst = (count / controls.rate, _BURST_SECONDS) if controls.rate else (rest, 0)
            await queries.note_forks(connection, request=key, count=count, seconds=seconds, burst=burst)
        return bool(is_further)

    async def _fork_chunk(
        self, connection: Connection, most_forks: float, most_members: int | None
    ) -> tuple[bool, int]:
        """Whether there was a chunk to take, and how many forks it gave."""
        if chunk := await queries.take_chunk(connection, request=self._request.key):
            number, members = chunk
            forks, descendants, refused = await fork_all(connection, self._request, members[:most_members], most_forks)
            await queries.close_chunk(
                connection,
                request=self._request.key,
                number=number,
                forks=list(forks.values()),
                descendants=descendants,
                skipped=list(refused),
                reasons=[refusal.reason for refusal in refused.values()],
                left=[member for member in members if member not in forks and member not in refused],
            )
            return True, len(forks)
        return False, 0

    async def _allowance(self, connection: Connection, recovery: queries.RecoveryStanding) -> float:
        controls, allowance = self._controls, inf
        if controls.canary and recovery.is_in_canary:
            allowance = controls.canary - recovery.rationed
        if controls.rate and allowance > 0:
            # Forks that no worker takes mustn't pile up, and then start all at once.
            backlog = max(int(controls.rate), 1)
            unstarted = await queries.unstarted_forks(connection, request=self._request.key, limit=backlog)
            saved_up = floor(min(recovery.seconds_overdue, _BURST_SECONDS) * controls.rate) + 1
            allowance = min(allowance, saved_up, backlog - unstarted)
        return allowance

    async def _check(self, connection: Connection) -> None:
        key, controls = self._request.key, self._controls
        if recovery := await queries.take_check(connection, request=key):
            began, is_in_canary = monotonic(), recovery.is_in_canary
            if controls.max_failure_rate is None:
                is_active = await queries.has_open_chunk(connection, request=key)
                if recovery.is_releasing:  # a fork that is still running may yet spawn a child under the hold
                    is_active = await queries.recovery_state(connection, request=key) == RecoveryState.RUNNING
            else:
                progress = await queries.progress(connection, request=key)
                is_active = progress.state in (RecoveryState.FORKING, RecoveryState.RUNNING)
                failures = FailureCount.of(progress, recovery, controls)
                reason = str(failures) if failures.are_too_many else None
                if is_in_canary and not reason:
                    is_in_canary = not await self._has_canary_ended(connection, progress, recovery)
                    if is_in_canary and recovery.is_canary_late:
                        reason = f"The canary didn't end within {controls.canary_timeout:g} seconds."
                if reason and is_active:
                    await queries.pause_recovery(
                        connection, request=key, reason=reason, by_hand=False, is_failing=failures.are_too_many
                    )
                    action = new_action("pause", "recovery", self._request.id, None, reason)
                    await record_action(connection, action=action._replace(by=None))
            pause = max(_CHECK_SECONDS, 5 * (monotonic() - began))  # counting gets a small share of the time
            await queries.end_check(
                connection, request=key, is_active=is_active, is_in_canary=is_in_canary, seconds=pause
            )

    async def _has_canary_ended(
        self, connection: Connection, progress: Progress, recovery: queries.RecoveryStanding
    ) -> bool:
        key = self._request.key
        if recovery.rationed < (self._controls.canary or 0) and (
            progress.remaining or (recovery.is_releasing and await queries.has_held(connection, request=key))
        ):
            return False
        # It may have ended since `progress` was read, and then it is judged at the next check.
        return await queries.is_at_rest(connection, request=key) and progress == await queries.progress(
            connection, request=key
        )
