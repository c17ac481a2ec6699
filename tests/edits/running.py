"""Runs many seeds side by side, on one database and a worker for each version."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg

import forkflow
from forkflow_workers import Worker
from tests.edits.apps import make_app
from tests.edits.case import Case
from tests.edits.operator import Operator
from tests.edits.programs import VERSIONS

_AT_ONCE = 100
_PATIENCE_SECONDS = 60


class _Idleness:
    """One query tells every operator whether her tree has come to rest."""

    def __init__(self, pool):
        self._pool, self._waiting = pool, {}

    async def until_idle(self, root):
        self._waiting[root] = asyncio.Event()
        await asyncio.wait_for(self._waiting[root].wait(), _PATIENCE_SECONDS)

    async def watch(self):
        while True:
            waiting = list(self._waiting)
            busy = await self._pool.fetchval("SELECT array_agg(root) FROM forkflow.run WHERE finished_at IS NULL")
            for root in set(waiting).difference(busy or ()):
                self._waiting.pop(root).set()
            await asyncio.sleep(0.03)


async def run_seeds(url, seeds):
    """Returns the cases. The faults that the judge found are in `case.provider.faults`."""
    cases, turns = {}, asyncio.Semaphore(_AT_ONCE)
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(forkflow.connect(url))
        pool = await stack.enter_async_context(asyncpg.create_pool(url, min_size=1, max_size=4))
        for version in VERSIONS:
            await stack.enter_async_context(Worker(make_app(version, cases), url, concurrency=2000, grace=0))
        idleness = _Idleness(pool)
        stack.callback(asyncio.create_task(idleness.watch()).cancel)

        async def run(seed):
            async with turns:
                case = cases[seed] = Case(seed, pool)
                try:
                    await Operator(case, client, idleness.until_idle).see_through()
                except Exception as error:
                    case.provider.faults.append(f"broke off: {error!r}")

        await asyncio.gather(*map(run, seeds))
    return list(cases.values())


def report(case):
    def lines(block, depth):
        for node in block:
            charges = " ".join(
                f"{each.item}/{each.kind}/{each.amount}{'/note' * bool(each.note)}" for each in node.charges
            )
            yield f"{'  ' * depth}{node.form}{'!' * node.flag} {node.label} {charges}"
            for number, inner in enumerate(node.blocks):
                yield from [f"{'  ' * depth}and"] * bool(number)
                yield from lines(inner, depth + 1)

    first, last = case.author.releases[0], case.author.code
    edited = [] if first == last else [f"became, on version {last.version}:", *lines(last.body, 1)]
    return "\n".join([f"Seed {case.seed}: {case.provider.faults}", *lines(first.body, 1), *edited, *case.story])
