"""Random workflows, random failures, and repeated, concurrent forks, checked against a model of an undisturbed run."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import asyncpg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forkflow
from forkflow import Filter, ForkRefused
from forkflow.model.scope import scope
from forkflow_workers import Worker
from tests.replay.test_children import settle
from tests.support import ended

JOINS = ["sequence", "loop", "gather", "task_group", "child", "spawn", "handled"]
parts = st.recursive(
    st.sampled_from([("step", []), ("once", []), ("once", []), ("transaction", [])]),
    lambda inner: st.tuples(st.sampled_from(JOINS), st.lists(inner, min_size=1, max_size=3)),
    max_leaves=6,
)
programs = st.tuples(st.sampled_from(JOINS), st.lists(parts, min_size=2, max_size=3))


def parts_of(program, place):
    kind, parts = program
    return [(part, f"{place}.{at}") for at, part in enumerate(parts * (2 if kind == "loop" else 1))]


def model(program, place):
    """What an undisturbed run returns."""
    return [model(*part) for part in parts_of(program, place)] or f"{program[0]} {place}"


def leaves(result):
    return [result] if isinstance(result, str) else [leaf for part in result for leaf in leaves(part)]


class World:
    def __init__(self):
        self.app = app = forkflow.App()
        self.chance, self.failure_rate, self.effects = random.Random(), 0, Counter()
        self.requests = {}

        async def attempt():
            await asyncio.sleep(self.chance.random() / 300)
            if self.chance.random() < self.failure_rate:
                raise ConnectionError("down")

        @app.step
        async def step(place):
            await attempt()
            return f"step {place}"

        @app.step(once=True)
        async def once(place):
            self.requests[forkflow.current().first_id, *scope.get().id] = f"once {place}"
            await attempt()
            self.effects[f"once {place}"] += 1
            if self.chance.random() < self.failure_rate / 4:
                raise forkflow.OutcomeUnknown("no reply")
            return f"once {place}"

        @app.transaction
        async def transaction(connection, place):
            await connection.execute("INSERT INTO effect VALUES ($1)", f"transaction {place}")
            await attempt()
            return f"transaction {place}"

        @app.step
        async def always_fails(place):
            raise KeyError(place)

        @app.workflow
        async def flow(program, place):
            return await run(program, place)

        async def run(program, place):
            kind, parts = program[0], parts_of(program, place)
            if not parts:
                return await app.steps[kind](place)
            if kind == "gather":
                return await asyncio.gather(*(run(*part) for part in parts))
            if kind == "task_group":
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(run(*part)) for part in parts]
                return [task.result() for task in tasks]
            if kind == "child":
                return await asyncio.gather(*(flow(*part) for part in parts))
            if kind == "spawn":
                return [await handle.result() for handle in [await forkflow.spawn(flow(*part)) for part in parts]]
            if kind == "handled":
                with suppress(KeyError):
                    await always_fails(place)
            return [await run(*part) for part in parts]

        self.flow = flow


async def settle_unknown_outcomes(client, world, discard):
    """The operator asks the provider, as the refusal tells her to."""
    for info in [info async for info in client.list(Filter(status=["ERROR", "CANCELLED"], superseded=False))]:
        first_id = info.id.partition("~fork")[0]
        unknown = {
            step.position: world.requests.get((first_id, step.branch, step.name, step.occurrence))
            for step in await client.steps(info.id)
            if step.status == "UNKNOWN"
        }
        results = {position: effect for position, effect in unknown.items() if world.effects[effect]}
        with suppress(ForkRefused):
            if unknown:
                rerun = ["once"] * (len(results) < len(unknown))
                await client.fork(info.id, discard=discard, results=results, rerun=rerun)


@pytest.mark.hypothesis
@pytest.mark.timeout(300)
def test_a_recovered_workflow_returns_what_an_undisturbed_one_does_and_repeats_no_effect(url):
    world, tally = World(), Counter()
    discard = [*world.app.steps, "flow"]

    async def recover(client, handle):
        for round in range(60):
            await settle(client)
            if (info := await ended(await handle.latest())).status == "SUCCESS":
                return info
            world.failure_rate = 0.3 if round < 4 else 0
            await settle_unknown_outcomes(client, world, discard)
            cuts = [None] if round >= 4 else [None, None, 0, "once", "step", "flow", world.chance.randrange(4)]
            requests = [client.fork(info.id, world.chance.choice(cuts), discard=discard) for _ in range(2)]
            requests.append(client.fork_many(Filter(unrecovered=True), world.chance.choice(cuts), discard=discard))
            world.chance.shuffle(requests)
            for outcome in await asyncio.gather(*requests, return_exceptions=True):
                if isinstance(outcome, forkflow.Recovery):
                    await outcome.enqueued()
                assert not isinstance(outcome, Exception) or isinstance(outcome, ForkRefused), outcome
            tally["rounds"] += 1
        raise AssertionError(f"It never recovered: {info.error}")

    async def check(cases):
        sql = await asyncpg.connect(url)
        await sql.execute("CREATE TABLE IF NOT EXISTS effect (name text)")
        async with forkflow.connect(url) as client, Worker(world.app, url), Worker(world.app, url):
            for program, seed in cases:
                await client.purge(Filter(), keep_failures=False)
                await sql.execute("DELETE FROM effect")
                world.chance.seed(seed)
                world.effects.clear()
                world.failure_rate = 0.3
                info = await recover(client, await client.start(world.flow(program, "p")))
                effects = world.effects + Counter(row[0] for row in await sql.fetch("SELECT name FROM effect"))
                assert info.result == model(program, "p")
                assert effects == Counter(leaf for leaf in leaves(info.result) if not leaf.startswith("step"))
        await sql.close()

    @given(st.lists(st.tuples(programs, st.integers(0, 1000)), min_size=8, max_size=8))
    @settings(max_examples=10, phases=["generate"])
    def test(cases):
        asyncio.run(check(cases))

    test()
    assert tally["rounds"] > 100
