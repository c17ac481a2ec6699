"""Looks at queues, and pauses or changes them at run time."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from forkflow.definitions.queue import Limit, Queue, Rate, RateLike
from forkflow.errors import InvalidArgument, suggest
from forkflow.store.database import Database
from forkflow.store.hints import Topic
from forkflow.store.link import Fetcher, Link, Row


@dataclass(frozen=True)
class QueueInfo:
    name: str
    paused: bool = False
    concurrency: int | None = None
    rate: Rate | None = None
    per_key: Limit | None = None
    ready: int = 0
    running: int = 0
    waiting: int = 0  # asleep, delayed, or waiting for a message or a child


class Limits(TypedDict, total=False):
    concurrency: int | None
    rate: RateLike | None
    per_key: int | Limit | None


class QueueHandle:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self.name = database, name

    async def get(self) -> QueueInfo:
        return next(iter(await find_queues(self._database, self.name)), QueueInfo(self.name))

    async def pause(self) -> None:
        """No workflow of this queue starts or resumes. Those running go on."""
        await self._database.fetch("pause_queue", name=self.name, paused=True)

    async def resume(self) -> None:
        await self._database.fetch("pause_queue", name=self.name, paused=False)
        self._database.hints.announce(Topic.WORK)

    async def update(self, **changes: Unpack[Limits]) -> None:
        """Change the limits that are named; None lifts one. They hold until the code declares other limits."""
        for name in changes.keys() - Limits.__annotations__.keys():
            raise InvalidArgument(f"A queue has no limit {name!r}. {suggest(name, Limits.__annotations__)}")

        async def change(link: Link) -> None:
            await link.fetch("lock_queue", name=self.name)
            (now,) = await find_queues(link, self.name, count_to=0)
            limits = Limits(concurrency=now.concurrency, rate=now.rate, per_key=now.per_key) | changes
            await link.fetch("declare_queue", declared=None, **Queue.of(self.name, **limits).columns())

        await self._database.transact(change)
        self._database.hints.announce(Topic.WORK)


async def find_queues(store: Fetcher, name: str | None, count_to: int | None = None) -> list[QueueInfo]:
    return [_info(row) for row in await store.fetch("queues", name=name, count_to=count_to)]


def _info(row: Row) -> QueueInfo:
    rate, key_rate = (row[f"{of}rate"] and Rate(row[f"{of}rate"], row[f"{of}period"]) for of in ("", "key_"))
    per_key = Limit(row["key_concurrency"], key_rate) if row["key_concurrency"] or key_rate else None
    return QueueInfo(
        row["name"], row["paused"], row["concurrency"], rate, per_key, row["ready"], row["running"], row["waiting"]
    )
