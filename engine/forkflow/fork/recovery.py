"""A recovery: a bulk fork that lives in the database, so any worker or waiting caller can carry it on."""

import asyncio
from dataclasses import dataclass
from enum import StrEnum
from time import monotonic
from typing import Any

import orjson

from forkflow.client.cancelling import announce_cancellation
from forkflow.client.filter import Filter
from forkflow.errors import InvalidArgument, NotFound
from forkflow.fork.forking import fork_all
from forkflow.fork.request import Request
from forkflow.fork.versions import Versions
from forkflow.limits import Duration, within
from forkflow.status import LIVE, Status
from forkflow.store.database import Database, back_off
from forkflow.store.hints import Topic
from forkflow.store.link import Link

CHUNK_SIZE = 2500
_DRIVERS = 2  # one chunk is decided here while the server inserts the other


class RecoveryState(StrEnum):
    FORKING = "FORKING"
    RUNNING = "RUNNING"
    FINISHED = "FINISHED"


@dataclass(frozen=True)
class Progress:
    """Once forking is over, `selected` is `forked` plus the counts in `skipped`."""

    state: RecoveryState
    selected: int
    forked: int
    skipped: dict[str, int]
    succeeded: int
    failed: int
    cancelled: int


async def create_recovery(database: Database, filter: Filter, request: Request) -> list[str]:
    """Fix the members and the versions. Returns warnings."""
    named = set(filter.status or [Status.ERROR])
    # A workflow that was PENDING when selected may be RUNNING when its turn comes.
    request.statuses = sorted(named | LIVE if named & LIVE else named)

    async def create(link: Link) -> list[str]:
        if not await request.save(link, filter.describe()):
            return []
        versions = await Versions.now(link)
        sources = await link.fetch(
            "select_members",
            filter.conditions(),
            request=request.key,
            chunk_size=CHUNK_SIZE,
            statuses=request.statuses,
        )
        if request.overrides:
            members = {
                row["id"] for row in await link.fetch("members_among", request=request.key, ids=list(request.overrides))
            }
            for id in request.overrides.keys() - members:
                raise InvalidArgument(f"results= or input= names workflow {id!r}, which the filter doesn't select.")
        request.versions = {}
        for workflow, version, is_needed in sources:
            if is_needed or request.rules.branch:
                chosen = versions.choose(workflow, version, request.version)
                request.versions.setdefault(workflow, {})[version] = chosen
        await link.fetch("set_versions", key=request.key, versions=orjson.dumps(request.versions).decode())
        return versions.warnings((name, each) for name, chosen in request.versions.items() for each in chosen.values())

    warnings = await database.transact(create, search=True)
    database.hints.announce(Topic.RECOVERY)
    return warnings


async def fork_chunks(database: Database, key: int) -> None:
    """Fork a recovery's chunks until none is left that another process hasn't taken."""
    request = Request.load((await database.fetch("request", key=key))[0])

    async def fork_chunk(link: Link) -> bool:
        taken = await link.fetch("take_chunk", request=key)
        for number, members in taken:
            forks, refused = await fork_all(link, request, members)
            await link.fetch(
                "close_chunk",
                request=key,
                number=number,
                forks=list(forks.values()),
                skipped=list(refused),
                reasons=[refusal.reason for refusal in refused.values()],
            )
        return bool(taken)

    while await database.transact(fork_chunk):
        database.hints.announce(Topic.WORK)
        if request.cancel:
            announce_cancellation(database.hints)


class Recovery:
    """A handle on a recovery. Dropping it, or the process, doesn't stop the recovery."""

    def __init__(self, database: Database, id: str, warnings: list[str] | None = None) -> None:
        self._database = database
        self.id = id
        self.warnings = warnings or []

    def __repr__(self) -> str:
        return f"<recovery {self.id}>"

    def __await__(self) -> Any:
        """`await client.recovery(id)` checks that it exists."""
        yield from self._key().__await__()
        return self

    async def versions(self) -> dict[str, list[str]]:
        """The versions that the forks of each workflow run on."""
        chosen = orjson.loads((await self._find())["versions"])
        return {workflow: sorted(set(by_source.values())) for workflow, by_source in chosen.items()}

    async def progress(self) -> Progress:
        (row,) = await self._database.fetch("progress", request=await self._key())
        selected, skipped, forked, live, *endings = row
        skipped = dict(skipped)
        if forked + sum(skipped.values()) < selected:
            state = RecoveryState.FORKING
        else:
            state = RecoveryState.RUNNING if live else RecoveryState.FINISHED
        return Progress(state, selected, forked, skipped, *endings)

    async def enqueued(self, timeout: Duration | None = None) -> Progress:
        """Wait until every fork exists, and help to create them."""
        return await self._wait_out({RecoveryState.FORKING}, timeout)

    async def finished(self, timeout: Duration | None = None) -> Progress:
        """Wait until every fork has ended."""
        return await self._wait_out({RecoveryState.FORKING, RecoveryState.RUNNING}, timeout)

    async def _wait_out(self, states: set[RecoveryState], timeout: Duration | None) -> Progress:
        key, pauses = await self._key(), back_off(0.05)
        async with within(timeout, f"Recovery {self.id!r} is still under way, and goes on without this caller."):
            while True:
                began = monotonic()
                ((state,),) = await self._database.fetch("recovery_state", request=key)
                if state not in states:
                    return await self.progress()
                # However long the check takes, it gets a small share of the database's time.
                pause = max(next(pauses), 5 * (monotonic() - began))
                if state == RecoveryState.FORKING:
                    await self._drive(key)
                await asyncio.sleep(min(pause, 0.005) if state == RecoveryState.FORKING else pause)

    async def _drive(self, key: int) -> None:
        drivers = [fork_chunks(self._database, key) for _ in range(_DRIVERS)]
        for outcome in await asyncio.gather(*drivers, return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _key(self) -> int:
        key: int = (await self._find())["key"]
        return key

    async def _find(self) -> Any:
        for row in await self._database.fetch("find_recovery", id=self.id):
            return row
        raise NotFound(f"There is no recovery with the id {self.id!r}. `fork_many` gives it as `.id`.")
