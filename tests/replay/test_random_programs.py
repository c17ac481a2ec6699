"""Random concurrent programs replay as they first ran."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import anyio
import pytest
import uvloop
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import forkflow
from forkflow_workers import Worker
from tests.support import ended

PAUSES = st.sampled_from([0, 0.001, 0.003])
JOINS = ["gather", "gather_all", "task_group", "anyio", "race", "as_completed", "semaphore"]
DEADLINES = ["wait_for", "timeout", "fail_after", "wait"]

programs = st.recursive(
    st.tuples(st.sampled_from(["step", "step", "once", "fail", "sleep"]), PAUSES),
    lambda inner: (
        st.tuples(st.sampled_from(["sequence", "catch", *JOINS]), st.lists(inner, min_size=2, max_size=3))
        | st.tuples(st.sampled_from(DEADLINES), st.lists(inner, min_size=1, max_size=1))
    ),
    max_leaves=10,
)


class Interpreter:
    """Runs a random program as a workflow, and notes what the workflow saw in the order that it saw it."""

    def __init__(self):
        self.app = app = forkflow.App()
        self.executed = []

        async def work(place, pause, fails=False):
            self.executed.append(place)
            await asyncio.sleep(pause)
            if fails:
                raise ValueError(place)
            return random.random()

        self.step = app.step(work)
        self.once = app.step(name="once", once_per="place")(work)

        @app.workflow
        async def flow(program):
            self.seen = seen = []
            with suppress(Exception):
                await self.run(program, "p")
            return list(seen)

        self.flow = flow

    async def run(self, program, place):
        kind, content = program
        try:
            if isinstance(content, list):
                await getattr(self, kind)([(part, f"{place}.{at}") for at, part in enumerate(content)])
            elif kind == "sleep":
                await asyncio.sleep(content)
            else:
                step = self.once if kind == "once" else self.step
                result = await step(place, content, kind == "fail")
                self.seen.append([place, result])
        except Exception as error:
            self.seen.append([place, type(error).__name__])
            raise

    async def sequence(self, parts):
        for part in parts:
            await self.run(*part)

    async def catch(self, parts):
        try:
            await self.run(*parts[0])
        except Exception:
            await self.sequence(parts[1:])

    async def gather(self, parts):
        await asyncio.gather(*(self.run(*part) for part in parts))

    async def gather_all(self, parts):
        await asyncio.gather(*(self.run(*part) for part in parts), return_exceptions=True)

    async def task_group(self, parts):
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(self.run(*part))

    async def anyio(self, parts):
        async with anyio.create_task_group() as group:
            for part in parts:
                group.start_soon(self.run, *part)

    async def race(self, parts):
        tasks = [asyncio.create_task(self.quietly(*part)) for part in parts]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self.seen.append([task in done for task in tasks])
        for task in tasks:
            task.cancel()

    async def as_completed(self, parts):
        for finished in asyncio.as_completed([self.after_a_step(*part) for part in parts]):
            self.seen.append(await finished)

    async def after_a_step(self, program, place):
        await self.step(f"{place}!", 0)
        await self.quietly(program, place)
        return place

    async def quietly(self, program, place):
        with suppress(Exception):
            await self.run(program, place)

    async def semaphore(self, parts):
        limit = asyncio.Semaphore(2)

        async def limited(part):
            async with limit:
                await self.quietly(*part)

        await asyncio.gather(*map(limited, parts))

    async def wait_for(self, parts):
        await asyncio.wait_for(self.run(*parts[0]), 0.003)

    async def timeout(self, parts):
        async with asyncio.timeout(0.003):
            await self.run(*parts[0])

    async def fail_after(self, parts):
        with anyio.fail_after(0.003):
            await self.run(*parts[0])

    async def wait(self, parts):
        task = asyncio.create_task(self.quietly(*parts[0]))
        done, _ = await asyncio.wait([task], timeout=0.003)
        self.seen.append(bool(done))
        await task


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")  # tasks cancelled before they start
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.hypothesis
def test_random_programs_replay_as_they_first_ran_also_from_a_crash(url, run):
    interpreter = Interpreter()

    async def rerun(client, id, keep):
        """Keep only the first checkpoints, as a crash would, and let the worker take it again."""

        async def rewind(link):
            await link.execute(f"""
                DELETE FROM forkflow.checkpoint
                WHERE run = (SELECT key FROM forkflow.run WHERE id = '{id}') AND seq > {keep};
                UPDATE forkflow.effect SET state = 'STARTED', released_in = NULL, seq = coalesce((
                    SELECT max(seq) FROM forkflow.checkpoint
                    WHERE (run, checkpoint.effect, status) = (effect.run, identity, 'STARTED')
                ), 0) WHERE run = (SELECT key FROM forkflow.run WHERE id = '{id}') AND seq > {keep};
                DELETE FROM forkflow.effect WHERE seq = 0;
                UPDATE forkflow.run SET status = 'PENDING', finished_at = NULL WHERE id = '{id}';
                NOTIFY forkflow, 'work'
            """)

        await client._database.use(rewind)
        interpreter.executed.clear()
        return await ended(client.handle(id))

    async def check(cases):
        async with forkflow.connect(url) as client, Worker(interpreter.app, url):
            for program, crash_point in cases:
                interpreter.executed.clear()
                handle = await client.start(interpreter.flow(program))
                first = await handle.result(timeout=10)
                assert max(Counter(interpreter.executed).values(), default=1) == 1
                steps = await handle.steps()

                assert (await rerun(client, handle.id, keep=10_000)).result == first
                assert interpreter.executed == []

                resumed = await rerun(client, handle.id, keep=crash_point)
                kept = [step for step in await handle.steps() if step in steps and step.status == "SUCCESS"]
                if resumed.status == "ERROR":
                    assert resumed.error.type == "OutcomeUnknown"
                    continue
                results = {step.result for step in kept}
                reused = [event for event in first if isinstance(event, list) and event[-1] in results]
                assert [event for event in resumed.result if event in reused] == reused
                assert not {place for place, _ in reused} & set(interpreter.executed)

    @given(st.lists(st.tuples(programs, st.integers(0, 8)), min_size=10, max_size=10))
    @settings(max_examples=25, phases=[Phase.generate])  # shrinking would take minutes
    def test(cases):
        run(check(cases))

    test()
