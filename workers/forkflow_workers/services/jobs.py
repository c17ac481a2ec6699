"""Runs small jobs for all of a worker's executions, in order, with neighbours of one kind in one batch."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple, NoReturn, TypeAlias

from forkflow.errors import ForkflowError
from forkflow.store.statements import BATCH_CHARACTERS
from forkflow_workers.services.outage import repeat

_BATCH = 1000

# Gives the answers by the jobs' indexes. A job with none is never resolved. It is called again after an outage.
Handler: TypeAlias = Callable[[list[Any]], Awaitable[Mapping[int, Any]]]


class _Job(NamedTuple):
    handler: Handler
    item: Any
    size: int
    done: "asyncio.Future[Any]"


class Jobs:
    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: deque[_Job] = deque()
        self._has_work = asyncio.Event()

    def add(self, handler: Handler, item: Any, size: int = 0) -> "asyncio.Future[Any]":
        self._jobs.append(_Job(handler, item, size, asyncio.get_running_loop().create_future()))
        self._has_work.set()
        return self._jobs[-1].done

    async def run(self) -> NoReturn:
        await repeat(self._name, self._turn)

    async def _turn(self) -> None:
        await self._has_work.wait()
        batch = self._next_batch()
        answers = await batch[0].handler([job.item for job in batch])
        for index, job in enumerate(batch):
            self._jobs.popleft()
            if index in answers and not job.done.done():
                answer = answers[index]
                (job.done.set_exception if isinstance(answer, ForkflowError) else job.done.set_result)(answer)
        if not self._jobs:
            self._has_work.clear()

    def _next_batch(self) -> list[_Job]:
        batch, size = [], 0
        for job in islice(self._jobs, _BATCH):
            if job.handler != self._jobs[0].handler or size >= BATCH_CHARACTERS:
                break
            batch.append(job)
            size += job.size
        return batch
