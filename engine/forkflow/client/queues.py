"""Looks at queues, and pauses or changes them at run time."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from forkflow.errors import InvalidArgument, suggest
from forkflow.model.queue import Limit, Queue, Rate, RateLike
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries.manage import declare_queue, lock_queue, pause_queue
from forkflow.store.queries.overview import StoredQueue, queues
from forkflow.store.query import Store


@dataclass(frozen=True)
class QueueInfo:
    """A queue's limits and backlog.

    Attributes:
        name: Its name.
        paused: Whether it is paused.
        concurrency: How many may be RUNNING.
        rate: How many may start in a stretch of time.
        per_key: The same limits for each key.
        ready: How many workflows could start now.
        running: How many are RUNNING.
        waiting: How many are asleep, delayed, or waiting for a message or a child.
    """

    name: str
    paused: bool = False
    concurrency: int | None = None
    rate: Rate | None = None
    per_key: Limit | None = None
    ready: int = 0
    running: int = 0
    waiting: int = 0


class Limits(TypedDict, total=False):
    concurrency: int | None
    rate: RateLike | None
    per_key: int | Limit | None


class QueueHandle:
    """A handle on one queue, from `Client.queue`."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self.name = database, name

    async def get(self) -> QueueInfo:
        """The queue's limits and backlog."""
        return next(iter(await find_queues(self._database, self.name)), QueueInfo(self.name))

    async def pause(self) -> None:
        """No workflow of this queue starts or resumes. Those running go on."""
        await pause_queue(self._database, name=self.name, paused=True)

    async def resume(self) -> None:
        """Let the queue's workflows start and resume again."""
        await pause_queue(self._database, name=self.name, paused=False)
        self._database.hints.announce(Hint.WORK)

    async def update(self, **changes: Unpack[Limits]) -> None:
        """Change the limits that are named: `concurrency`, `rate` or `per_key`, as for `App.queue`.

        None lifts a limit. The changes hold until the code declares other limits.

        Example:
            ```python
            await client.queue("mail").update(concurrency=5, rate=None)
            ```
        """
        for name in changes.keys() - Limits.__annotations__.keys():
            raise InvalidArgument(f"A queue has no limit {name!r}. {suggest(name, Limits.__annotations__)}")

        async def change(connection: Store) -> None:
            await lock_queue(connection, name=self.name)
            (now,) = await find_queues(connection, self.name, count_to=0)
            limits = Limits(concurrency=now.concurrency, rate=now.rate, per_key=now.per_key) | changes
            await declare_queue(connection, limits=Queue.of(self.name, **limits).stored(), declared=None)

        await self._database.transact(change)
        self._database.hints.announce(Hint.WORK)


async def find_queues(store: Store, name: str | None, count_to: int | None = None) -> list[QueueInfo]:
    return [_info(row) for row in await queues(store, name=name, count_to=count_to)]


def _info(queue: StoredQueue) -> QueueInfo:
    limits = queue.limits
    rate, key_rate = _rate(limits.rate, limits.period), _rate(limits.key_rate, limits.key_period)
    per_key = Limit(limits.key_concurrency, key_rate) if limits.key_concurrency or key_rate else None
    return QueueInfo(
        limits.name, queue.paused, limits.concurrency, rate, per_key, queue.ready, queue.running, queue.waiting
    )


def _rate(count: int | None, period: float | None) -> Rate | None:
    return Rate(count, period) if count and period else None
