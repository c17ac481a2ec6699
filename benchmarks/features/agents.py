"""pydantic-ai agents: what durability adds to a run, and a model's outage. The worker is in this process."""

import asyncio
from collections import Counter
from typing import Any

import forkflow
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import deployment
from benchmarks.rig.tables import Ratio
from forkflow_workers import Worker

RUNS, TURNS = 1000, 3


class Support:
    """An agent whose model calls a tool, then one that is an effect, and then answers."""

    def __init__(self) -> None:
        from pydantic_ai import Agent
        from pydantic_ai.models.function import FunctionModel

        from forkflow.pydantic_ai import ForkflowDurability

        self.app, self.is_down, self.calls = forkflow.App(), False, Counter[tuple[int, object]]()
        self.agent = Agent(FunctionModel(self._reply), name="support", capabilities=[ForkflowDurability(self.app)])

        @self.agent.tool_plain
        async def look_up(order: int) -> None:
            self.calls[order, "look_up"] += 1

        @self.agent.tool_plain(metadata={"forkflow": {"once_per": "order"}})
        async def refund(order: int) -> None:
            self.calls[order, "refund"] += 1

        self.workflow = self.app.workflow(self.run)

    async def run(self, order: int) -> str:
        return (await self.agent.run(str(order))).output

    async def _reply(self, messages: list[Any], info: object) -> Any:
        from pydantic_ai import ModelHTTPError, ModelResponse, TextPart, ToolCallPart

        order, turn = int(messages[0].parts[0].content), len(messages) // 2
        if self.is_down and order % TURNS == turn:
            raise ModelHTTPError(503, "scripted", "overloaded")
        self.calls[order, turn] += 1
        tools = ("look_up", "refund")
        return ModelResponse([ToolCallPart(tools[turn], {"order": order}) if turn < len(tools) else TextPart("Done.")])

    def require_each_call_once(self, runs: int) -> None:
        require("calls, by how often each was made", dict(Counter(self.calls.values())), {1: runs * (2 * TURNS - 1)})
        self.calls.clear()


async def agent_runs(bench: Bench) -> None:
    count, support = bench.scaled(RUNS), Support()
    table = bench.table("Agent runs a second", Ratio("Ratio", "In workflows", ["Not durable"]))
    row = f"{TURNS} model calls and {TURNS - 1} tools"
    for _ in bench.repeats:
        async with deployment(bench) as site:
            seconds, _ = await site.timed(asyncio.gather(*map(support.run, range(count))))
            support.require_each_call_once(count)
            table.add(row, "Not durable", count / seconds)
            await site.client.start_many(map(support.workflow, range(count)))
            async with Worker(support.app, site.url):
                seconds, _ = await site.timed(site.drained())
            support.require_each_call_once(count)
            table.add(row, "In workflows", count / seconds)


async def model_outage(bench: Bench) -> None:
    count, support = bench.scaled(RUNS), Support()
    table = bench.table(f"A model's outage across {count:,} agent runs")
    for _ in bench.repeats:
        async with deployment(bench) as site, Worker(support.app, site.url):
            support.is_down = True
            await site.client.start_many(map(support.workflow, range(count)))
            await site.drained()
            seconds, groups = await site.timed(site.client.failures())
            require("failures", [(group.failed_step, group.count) for group in groups], [("support.model", count)])
            table.add("Triage", "Seconds", seconds)
            support.is_down = False
            seconds, progress = await site.timed((await site.client.fork_many(groups[0].filter)).finished())
            require("recovered", progress.succeeded, count)
            support.require_each_call_once(count)
            table.add("Forked and finished, with no call repeated", "Seconds", seconds)
