"""Agent runs that are cut off, cancelled, checked against their history or left in doubt."""

import asyncio

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel

import forkflow
from forkflow.pydantic_ai import ForkflowDurability
from forkflow_workers import Worker
from tests.agents.test_agents import Script, declare, names, run
from tests.support import ended, forever, replay, until, until_steps


async def test_of_tools_called_together_only_the_unfinished_runs_again(app, client, url, tmp_path):
    script, calls = Script([("price", {"item": item}) for item in "abc"]), []
    agent, help = declare(app, script)

    @agent.tool_plain
    async def price(item: str) -> str:
        calls.append(item)
        if item == "b" and calls.count("b") == 1:
            await forever()
        if item == "b" and calls.count("b") == 2:
            raise ConnectionError
        return item.upper()

    async with Worker(app, url, grace=0):
        handle = await client.start(help())
        await until_steps(client, handle.id, 3)
        await until(lambda: "b" in calls)
    await client.export(forkflow.Filter(), tmp_path / "histories")
    assert (await forkflow.check_replay(app, tmp_path / "histories")).problems == []
    async with Worker(app, url):
        assert (await ended(handle)).failed_step == "support.tool.price"
        assert await (await client.fork(handle.id)).result(30) == "A B C"
    assert sorted(calls) == [*"abbbc"] and list(script.answered.values()) == [1, 1]


async def test_a_cancelled_run_cleans_up_and_can_be_forked(app, client, url):
    script, calls = Script([("price", {})]), []
    agent = Agent(script.model, name="support", capabilities=[ForkflowDurability(app)])

    @agent.tool_plain
    async def price() -> int:
        calls.append("price")
        return 1 if len(calls) > 1 else await forever()

    @app.step(undoes=())
    async def apologise() -> None:
        calls.append("sorry")

    @app.workflow
    async def flow() -> str:
        try:
            return (await agent.run("hi")).output
        except asyncio.CancelledError:
            await apologise()
            raise

    async with Worker(app, url):
        handle = await client.start(flow())
        await until(lambda: calls)
        await handle.cancel()
        assert (await ended(handle)).status == "CANCELLED"
        assert await (await client.fork(handle.id)).result(30) == "1"
    assert calls == ["price", "sorry", "price"] and list(script.answered.values()) == [1, 1]


@pytest.mark.parametrize("result", ["refunded", {"kind": "model_retry"}])
async def test_an_operator_settles_doubt_with_what_the_tool_would_have_returned(app, client, url, result):
    agent, help = declare(app, Script([("refund", {"order": 7})]))

    @agent.tool_plain(metadata={"forkflow": {"once_per": "order"}})
    async def refund(order: int) -> str:
        raise TimeoutError

    async with Worker(app, url):
        fork = await client.fork((await run(client, help())).id, results={"support.tool.refund": result})
        assert await fork.result(30) == str(result)


async def test_a_tools_step_holds_its_plain_result_and_no_result_is_taken_for_an_envelope(app, client, sql, url):
    results = [5, {"pydantic_ai": {"kind": "model_retry", "message": "no"}}]
    agent, help = declare(app, Script([("get", {"index": 0})], [("get", {"index": 1})]))

    @agent.tool_plain
    async def get(index: int):
        return results[index]

    async with Worker(app, url):
        handle = await run(client, help())
    assert (await replay(client, sql, app, url, handle.id)).result == f"5 {results[1]}"
    assert (await handle.steps())[1].result == 5


async def test_a_conversation_with_a_delegate_streaming_and_a_time_limit_replays(app, client, sql, url):
    expert = Agent(TestModel(), name="expert", capabilities=[ForkflowDurability(app)])
    agent = Agent(TestModel(), name="support", capabilities=[ForkflowDurability(app)])

    @agent.tool(durable=False)
    async def consult(ctx: RunContext) -> str:
        return (await expert.run("Well?", usage=ctx.usage)).output

    @app.workflow
    async def chat() -> list[str]:
        first = await agent.run("hi", timeout=600)
        async with agent.run_stream("again", message_history=first.all_messages()) as second:
            return [first.output, await second.get_output()]

    async with Worker(app, url):
        answers = await (handle := await client.start(chat())).result(30)
    assert (await replay(client, sql, app, url, handle.id)).result == answers
    assert await names(handle) == ["support.model", "expert.model", "support.model", "support.model"]


async def test_on_an_mcp_server_any_error_of_an_effect_is_doubt(app, client, url):
    server = pytest.importorskip("fastmcp.server").FastMCP("shop")
    from pydantic_ai.mcp import MCPToolset

    @server.tool()
    def refund(order: int) -> str:
        if order == 8:
            raise TimeoutError
        return "refunded"

    script = Script(*[[("refund", {"order": order})] for order in (7, 7, 8, 8)])
    _, help = declare(app, script, toolsets=[MCPToolset(server, id="shop")], tools={"once_per": "order"})
    async with Worker(app, url):
        with pytest.raises(forkflow.OutcomeUnknown):
            await (handle := await client.start(help())).result(30)
    effects = [(effect.step, effect.state) for effect in await client.effects(handle.id)]
    assert sorted(effects) == [("support.tool.shop.refund", "DONE"), ("support.tool.shop.refund", "UNKNOWN")]
