"""The suite that pydantic-ai ships for durable engines."""

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

import forkflow
from forkflow.pydantic_ai import ForkflowDurability
from forkflow_workers import Worker
from tests.support import ended, replay


class Engine:
    name = "Forkflow"

    def __init__(self, client, sql, url):
        self.client, self.sql, self.url, self.app = client, sql, url, forkflow.App()

    def durability(self):
        return ForkflowDurability(self.app)

    async def run(self, agent, prompt):
        self.prefix = f"{agent.name}."

        @self.app.workflow
        async def converse() -> str:
            return (await agent.run(prompt)).output

        async with Worker(self.app, self.url):
            return await self._report(await self.client.start(converse()))

    async def recover(self, run, *, after=None):
        if after is None:
            await replay(self.client, self.sql, self.app, self.url, run.id)
            return await self._report(self.client.handle(run.id))
        async with Worker(self.app, self.url):
            return await self._report(await self.client.fork(run.id, from_step=after))

    async def _report(self, handle):
        await ended(handle)
        try:
            output = await handle.result()
        except Exception as error:
            output = error
        steps = await handle.steps()
        units, failed = (
            [step.name.removeprefix(self.prefix) for step in steps if step.status == status]
            for status in ("SUCCESS", "ERROR")
        )
        return EngineRun(handle.id, output, units, failed=failed)


class TestForkflow(DurableEngineSuite):
    @pytest.fixture
    def engine(self, client, sql, url):
        return Engine(client, sql, url)


# The suite asks for anyio's plugin, which would run it on another loop than that of our fixtures.
DurableEngineSuite.pytestmark = []
