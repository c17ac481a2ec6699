"""Carries a recovery on. Every worker and every waiting caller may do that at once, and none has to."""

import asyncio
from math import floor, inf
from time import monotonic

import orjson

from forkflow.client.cancelling import announce_cancellation
from forkflow.fork.forking import fork_all
from forkflow.fork.request import Request
from forkflow.recovery.controls import Controls
from forkflow.recovery.progress import Progress, RecoveryState, read_progress
from forkflow.store.database import Database
from forkflow.store.hints import Topic
from forkflow.store.link import Link, Row

_AT_ONCE = 2  # one chunk is decided here while the server inserts the other
_CHECK_SECONDS = 0.05
_BURST_SECONDS = 0.2  # the most of a rate that may be saved up
_BESIDE_LIVE = 250  # members in one transaction while there is live traffic
_REST_BESIDE_LIVE = 4  # from the start of one to the next, in times as long as it took
_LEAST_SAMPLE = 20


class Driver:
    def __init__(self, database: Database, request: Request, controls: Controls) -> None:
        self._database, self._request, self._controls = database, request, controls

    @classmethod
    async def load(cls, database: Database, key: int) -> "Driver":
        (row,) = await database.fetch("request", key=key)
        controls = Controls(**orjson.loads((await database.fetch("recovery", request=key))[0]["controls"]))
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
            self._database.hints.announce(Topic.WORK)
            if self._request.cancel:
                announce_cancellation(self._database.hints)
        return did_fork

    async def _fork_some(self, link: Link) -> bool:
        key, controls = self._request.key, self._controls
        ((gives_way,),) = await link.fetch("has_live_traffic")
        is_rationed = bool(controls.canary or controls.rate or gives_way)
        # A pause waits for this lock. Where forks are rationed, so does every other driver.
        (recovery,) = await link.fetch("lock_recovery" if is_rationed else "share_recovery", request=key)
        if recovery["is_stopped"] or (allowance := await self._allowance(link, recovery)) < 1:
            return False
        if gives_way and recovery["seconds_overdue"] < 0:
            return False
        began = monotonic()
        for number, members in await link.fetch("take_chunk", request=key):
            forked = await fork_all(link, self._request, members[:_BESIDE_LIVE] if gives_way else members, allowance)
            await link.fetch(
                "close_chunk",
                request=key,
                number=number,
                forks=list(forked.forks.values()),
                descendants=forked.descendants,
                skipped=list(forked.refused),
                reasons=[refusal.reason for refusal in forked.refused.values()],
                left=[member for member in members if member not in forked.forks and member not in forked.refused],
            )
            if is_rationed:
                count = len(forked.forks)
                rest = _REST_BESIDE_LIVE * (monotonic() - began) if gives_way else 0
                seconds, burst = (count / controls.rate, _BURST_SECONDS) if controls.rate else (rest, 0)
                await link.fetch("note_forks", request=key, count=count, seconds=seconds, burst=burst)
            return True
        return False

    async def _allowance(self, link: Link, recovery: Row) -> float:
        controls, allowance = self._controls, inf
        if controls.canary and recovery["is_in_canary"]:
            allowance = controls.canary - recovery["rationed"]
        if controls.rate and allowance > 0:
            # Forks that no worker takes mustn't pile up, and then start all at once.
            backlog = max(int(controls.rate), 1)
            ((unstarted,),) = await link.fetch("unstarted_forks", request=self._request.key, limit=backlog)
            saved_up = floor(min(recovery["seconds_overdue"], _BURST_SECONDS) * controls.rate) + 1
            allowance = min(allowance, saved_up, backlog - unstarted)
        return allowance

    async def _check(self, link: Link) -> None:
        key, controls = self._request.key, self._controls
        for recovery in await link.fetch("take_check", request=key):
            began, is_in_canary = monotonic(), recovery["is_in_canary"]
            if recovery["must_release"]:
                await link.fetch("release_held", request=key)
                self._database.hints.announce(Topic.DOORBELL)
            if controls.max_failure_rate is None:
                ((is_active,),) = await link.fetch("has_open_chunk", request=key)
            else:
                progress = await read_progress(link, key)
                is_active = progress.state not in (RecoveryState.FINISHED, RecoveryState.CANCELLED)
                if is_in_canary and (progress.forked >= (controls.canary or 0) or not progress.remaining):
                    is_in_canary = not (await link.fetch("is_at_rest", request=key))[0][0]
                if is_active and (reason := self._reason_to_pause(progress, recovery, is_in_canary)):
                    await link.fetch("pause_recovery", request=key, reason=reason)
            pause = max(_CHECK_SECONDS, 5 * (monotonic() - began))  # counting gets a small share of the time
            await link.fetch("end_check", request=key, is_active=is_active, is_in_canary=is_in_canary, seconds=pause)

    def _reason_to_pause(self, progress: Progress, recovery: Row, is_in_canary: bool) -> str | None:
        """Only what ended since the last resume counts."""
        controls = self._controls
        failed = progress.failed - recovery["failed_before"]
        ended = failed + progress.succeeded - recovery["succeeded_before"]
        # Failures often end first, so the first few forks aren't judged by themselves.
        sample = max(ended, min(controls.canary or _LEAST_SAMPLE, ended + progress.live + progress.remaining))
        if failed > (controls.max_failure_rate or 0) * sample:
            return f"{failed:,} of {sample:,} forks failed again, which is more than {controls.max_failure_rate:.0%}."
        if is_in_canary and recovery["is_canary_late"]:
            return f"The canary didn't end within {controls.canary_timeout:g} seconds."
        return None
