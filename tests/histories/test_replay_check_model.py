"""Unchanged code fits every history that it made, at whatever moment that is exported."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import asyncpg
from hypothesis import given, settings
from hypothesis import strategies as st

from forkflow import Filter, ForkRefused, OutcomeUnknown, WorkflowCrashed, WorkflowTimeout
from forkflow.histories.file import read
from forkflow.histories.fitting import find_misfit
from forkflow.model.checkpoint import first_seq
from forkflow.values.exceptions import dump_exception
from forkflow_workers.testing import Environment
from tests.forks.test_model import World, programs

STOPS = [dump_exception(error()) for error in (OutcomeUnknown, WorkflowTimeout, WorkflowCrashed)]


def moments_of(recording):
    yield recording
    for count, row in enumerate(recording.checkpoints):
        if row.seq >= first_seq(recording.generation):
            so_far = recording.checkpoints[:count]
            yield replace(recording, status="RUNNING", result=None, error=None, failed_step=None, checkpoints=so_far)
            stop = STOPS[count % len(STOPS)]
            yield replace(recording, status="ERROR", result=None, error=stop, failed_step=None, checkpoints=so_far)


def test_unchanged_code_raises_no_false_alarm(url, tmp_path):
    world, replayed = World(), []
    world.failure_rate = 0.25

    async def check(cases):
        sql = await asyncpg.connect(url)
        await sql.execute("CREATE TABLE IF NOT EXISTS effect (name text)")
        await sql.close()
        async with Environment(url, world.app) as env:
            await env.client.purge(Filter(), keep_failures=False)
            handles = await env.client.start_many(world.flow(program, "p") for program in cases)
            for cut in (None, "step", None):
                await env.settle()
                for handle in handles:
                    with suppress(ForkRefused):
                        await env.client.fork((await handle.latest()).id, cut, discard=[*world.app.steps, "flow"])
            await env.settle()
            await env.client.export(Filter(), tmp_path / "histories")
            for recording in read(tmp_path / "histories"):
                for moment in moments_of(recording):
                    assert await find_misfit(world.app, moment) is None, moment
                    replayed.append(moment.generation)

    @given(st.lists(programs, min_size=8, max_size=8))
    @settings(max_examples=3, phases=["generate"])
    def test(cases):
        asyncio.run(check(cases))

    test()
    assert len(replayed) > 100 and max(replayed) > 1
