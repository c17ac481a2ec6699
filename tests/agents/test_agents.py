"""pydantic-ai agents in workflows, with its FunctionModel as the model."""

import asyncio
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import pytest
from pydantic_ai import Agent, ApprovalRequired, DeferredToolResults, ModelHTTPError, ModelRetry, RunContext, UserError
from pydantic_ai.capabilities import HandleDeferredToolCalls, SetToolMetadata
from pydantic_ai.messages import ModelMessage, ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset

import forkflow
from forkflow.pydantic_ai import ForkflowDurability, fail_external_event, resolve_external_event
from forkflow_workers import Worker
from tests.support import ended, forever, replay, until, until_status


class Script:
    """A model that makes the calls of each turn, and then answers with all that it was told."""

    def __init__(self, *turns):
        self.turns, self.answered, self.fails = turns, Counter(), lambda prompt, turn: False
        self.model = FunctionModel(self.reply)

    async def reply(self, messages, info):
        prompt, turn = messages[0].parts[-1].content, len(messages) // 2
        if self.fails(prompt, turn):
            raise ModelHTTPError(503, "scripted", f"overloaded, request {sum(map(ord, prompt))}")
        self.answered[prompt, turn] += 1
        if turn < len(self.turns):
            return ModelResponse([ToolCallPart(*call) for call in self.turns[turn]])
        return ModelResponse([TextPart(" ".join(str(part.content) for each in messages[2::2] for part in each.parts))])


def declare(app, script, *capabilities, toolsets=(), **options):
    durability = ForkflowDurability(app, **options)
    agent = Agent(script.model, name="support", capabilities=[*capabilities, durability], toolsets=toolsets)

    @app.workflow
    async def help(prompt: str = "hi", customer: str = "c1") -> str:
        return (await agent.run(prompt, deps=Deps(customer, threading.Lock()))).output

    return agent, help


@dataclass
class Deps:
    customer: str
    service: object


async def run(client, call):
    await ended(handle := await client.start(call))
    return handle


async def names(handle):
    return [step.name for step in await handle.steps()]


async def test_an_outage_is_triaged_and_forked_with_no_finished_call_repeated(app, client, url):
    count, refunds = 30, Counter()
    script = Script([("look_up", {}), ("look_up", {})], [("refund", {"order": 7})])
    script.fails = lambda prompt, turn: int(prompt) % 3 == turn
    agent, help = declare(app, script)
    agent.tool_plain(name="look_up")(lambda: "found")

    @agent.tool(metadata={"forkflow": {"once_per": "order"}})
    async def refund(ctx: RunContext[Deps], order: int) -> str:
        refunds[ctx.deps.customer] += 1
        return "refunded"

    async with Worker(app, url):
        await asyncio.gather(*(run(client, help(str(number), f"c{number}")) for number in range(count)))
        (group,) = await client.failures()
        assert (group.count, group.failed_step, group.error) == (count, "support.model", "ModelHTTPError")
        script.fails = lambda prompt, turn: False
        plan = await client.plan_fork(group.filter)
        assert (plan.forked, plan.problems) == (count, [])
        assert (await (await client.fork_many(group.filter, from_step="support.model")).finished()).succeeded == count
    assert list(script.answered.values()) == [1] * 3 * count
    assert list(refunds.values()) == [1] * count


async def test_a_fork_from_a_tool_runs_what_follows_and_keeps_effects(app, client, url):
    script, prices, refunds = Script([("price", {})], [("refund", {"order": 7})]), [1, 2], []
    agent, help = declare(app, script)
    agent.tool_plain(name="price")(lambda: prices.pop(0))

    @agent.tool_plain(metadata={"forkflow": {"once": True}})
    def refund(order: int) -> str:
        refunds.append(threading.current_thread())
        return "refunded"

    async with Worker(app, url):
        first = await run(client, help())
        fork = await client.fork(first.id, from_step="support.tool.price")
        assert (await first.result(), await fork.result(30)) == ("1 refunded", "2 refunded")
    assert [name.removeprefix("support.") for name in await names(first)] == [
        *("model", "tool.price", "model", "tool.refund", "model")
    ]
    assert list(script.answered.values()) == [1, 2, 2]
    assert len(refunds) == 1 and refunds[0] is not threading.current_thread()
    assert [effect.step for effect in await client.effects(fork.id)] == ["support.tool.refund"]


@pytest.mark.parametrize("changed", [{"prompt": "other"}, {"customer": "c2"}])
async def test_a_recorded_answer_goes_to_no_other_question(app, client, url, changed):
    script = Script([("price", {})])
    script.fails = lambda prompt, turn: turn == 1
    agent, help = declare(app, script)
    agent.tool_plain(name="price")(lambda: 1)
    async with Worker(app, url):
        fork = await client.fork((await run(client, help())).id, input=changed)
        with pytest.raises(forkflow.ReplayMismatch, match=r"support\.model"):
            await fork.result(30)


async def test_concurrent_runs_replay_alike_and_their_messages_can_go_to_a_step(app, client, sql, url):
    script, saved = Script([("price", {}), ("price", {})]), []
    agent = Agent(script.model, name="support", capabilities=[ForkflowDurability(app)])
    agent.tool_plain(name="price")(lambda: 1)

    @agent.instructions
    def today() -> str:
        assert asyncio.current_task()  # so it is on the loop, and in no thread
        return "Be brief."

    @app.step
    async def save(messages: list[ModelMessage]) -> None:
        saved.append(messages[0].run_id)

    async def converse(prompt):
        await save((await agent.run(prompt)).all_messages())

    @app.workflow
    async def flow() -> None:
        await asyncio.gather(*map(converse, "abc"))
        await agent.run("d", instructions=f"It is {datetime.now()}.")

    async with Worker(app, url):
        await (handle := await client.start(flow())).result(30)
    assert (await replay(client, sql, app, url, handle.id)).status == "SUCCESS"
    assert len(saved) == len(set(saved)) == 3 and list(script.answered.values()) == [1] * 8


async def refuses():
    raise ModelRetry("No such order.")


async def hides_a_timeout():
    try:
        raise TimeoutError
    except TimeoutError:
        raise ModelRetry("Try again.") from None


async def returns_junk():
    return object()


@pytest.mark.parametrize("body", [forever, hides_a_timeout, returns_junk])
async def test_the_model_never_gets_to_repeat_an_effect_in_doubt(app, client, url, body):
    agent, help = declare(app, Script([("refund", {})], [("refund", {})]))
    attempts = []

    @agent.tool_plain(timeout=0.05 if body is forever else None, metadata={"forkflow": {"once": True}})
    async def refund():
        attempts.append(1)
        return await body()

    async with Worker(app, url):
        with pytest.raises(forkflow.OutcomeUnknown):
            await (handle := await client.start(help())).result(30)
    assert attempts == [1] and [effect.state for effect in await client.effects(handle.id)] == ["UNKNOWN"]


async def test_an_effect_that_refuses_may_be_called_again(app, client, sql, url):
    agent, help = declare(app, Script(*[[("refund", {"order": 7, "cents": cents})] for cents in (900, 5, 5)]))
    paid = []

    @agent.tool_plain(metadata={"forkflow": {"once_per": "order", "retry": forkflow.Retry(delay=0)}})
    async def refund(order: int, cents: int) -> str:
        if cents > 100:
            await refuses()
        paid.append(cents)
        return "refunded"

    async with Worker(app, url):
        handle = await run(client, help())
    assert (await replay(client, sql, app, url, handle.id)).status == "SUCCESS"
    assert (await handle.result(), paid) == ("No such order. refunded refunded", [5])


async def test_a_tool_that_is_not_durable_may_call_steps_of_its_own(app, client, url):
    agent, help = declare(app, Script([("refund", {})]))

    @app.step(once_per="customer")
    async def pay_back(customer: str) -> str:
        return f"paid {customer}"

    @agent.tool(durable=False)
    async def refund(ctx: RunContext[Deps]) -> str:
        return await pay_back(ctx.deps.customer)

    async with Worker(app, url):
        handle = await run(client, help())
    assert (await handle.result(), await names(handle)) == ("paid c1", ["support.model", "pay_back", "support.model"])


async def test_a_worker_knows_the_tools_before_any_has_run(app):
    toolset = FunctionToolset(id="shop")
    toolset.tool_plain(name="price")(lambda: 1)
    agent, _ = declare(app, Script(), toolsets=[toolset.prefixed("eu")], tools={"timeout": 5})
    agent.tool_plain(name="price", metadata={"forkflow": {"once": True}})(lambda: 2)
    app.check()
    assert {name: (step.once, step.timeout) for name, step in app.steps.items()} == {
        "support.model": (False, None),
        "support.tool.price": (True, 5),
        "support.tool.shop.price": (False, 5),
    }
    agent.tool_plain(name="other", metadata={"forkflow": {"onse": True}})(lambda: 3)
    with pytest.raises(forkflow.InvalidArgument, match="no option 'onse'"):
        app.check()


@pytest.mark.parametrize("is_wrapped", [True, False], ids=["by a toolset's wrapper", "by a capability"])
async def test_options_may_be_added_to_a_tool_as_the_agent_runs(app, client, url, is_wrapped):
    toolset, options, refunds = FunctionToolset(id="shop"), {"once_per": ("deps.customer", "order")}, []

    @toolset.tool
    async def refund(ctx: RunContext[Deps], order: int) -> None:
        refunds.append(order)

    script = Script(*[[("refund", {"order": order})] for order in (7, 8, 7)])
    if is_wrapped:
        _, help = declare(app, script, toolsets=[toolset.with_metadata(forkflow=options)])
    else:
        _, help = declare(app, script, SetToolMetadata(forkflow=options), toolsets=[toolset])
    async with Worker(app, url):
        await (handle := await client.start(help())).result(30)
        await (await client.fork(handle.id, from_step=0)).result(30)
    assert refunds == [7, 8]


async def test_a_toolset_whose_calls_would_be_no_steps_is_refused(app, client, url):
    agent, _ = declare(app, Script())

    @app.workflow
    async def flow() -> None:
        await agent.run("hi", toolsets=[FunctionToolset([refuses], id="late")])

    async with Worker(app, url):
        with pytest.raises(UserError, match="Forkflow"):
            await (await client.start(flow())).result(30)


@pytest.mark.parametrize(
    ("error", "attempts"),
    [(ModelHTTPError(429, "scripted", headers={"retry-after": "0"}), 3), (UserError("No such setting."), 1)],
    ids=["as soon as the provider asks", "never if it can't help"],
)
async def test_a_model_is_retried_and_ends_with_its_own_error(app, client, url, error, attempts):
    script = Script()

    def fails(prompt, turn):
        raise error

    script.fails = fails
    _, help = declare(app, script, model={"retry": forkflow.Retry(attempts=3, delay=3600)})
    async with Worker(app, url):
        with pytest.raises(type(error)):
            await (handle := await client.start(help())).result(30)
    assert [step.attempts for step in await handle.steps()] == [attempts]


async def test_text_is_streamed_as_it_comes_and_a_retry_takes_it_back(app, client, url):
    async def speak(messages, info):
        yield "Dear "
        if forkflow.current().attempt == 1:
            raise ModelHTTPError(503, "scripted")
        yield "customer"

    async def pass_on(ctx, events):
        async for event in events:
            if isinstance(event, PartStartEvent | PartDeltaEvent):
                text = event.part.content if isinstance(event, PartStartEvent) else event.delta.content_delta
                await forkflow.emit("text", text)

    script = Script()
    script.model = FunctionModel(stream_function=speak)
    _, help = declare(app, script, model={"retry": forkflow.Retry(delay=0)}, event_stream_handler=pass_on)
    async with Worker(app, url):
        handle = await run(client, help())
    items = [item async for item in handle.stream("text", with_offsets=True)]
    assert await handle.result() == "Dear customer"
    assert [(item.value, len(item.replaces)) for item in items] == [("Dear ", 0), ("Dear ", 1), ("customer", 0)]


@pytest.mark.parametrize("is_approved", [True, False])
async def test_an_approval_is_awaited_with_no_worker(app, client, url, is_approved):
    asked = []

    async def ask(ctx, requests, token):
        asked.append((token, requests.approvals[0].tool_call_id))

    agent, help = declare(app, Script([("refund", {"order": 7})]), HandleDeferredToolCalls(ask))

    @agent.tool(metadata={"forkflow": {"once_per": "order"}})
    async def refund(ctx: RunContext[Deps], order: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "refunded"

    async with Worker(app, url):
        handle = await client.start(help())
        token, call = (await until(lambda: asked))[0]
        await until_status(client, handle.id, "WAITING")
    if is_approved:
        assert await resolve_external_event(client, token, DeferredToolResults(approvals={call: True}))
    await fail_external_event(client, token, "Too much.")
    async with Worker(app, url):
        assert ("refunded" if is_approved else "Too much.") in await handle.result(30)
    assert len(asked) == 1
    with pytest.raises(forkflow.InvalidArgument, match="token"):
        await resolve_external_event(client, "made up", None)


async def test_outside_a_workflow_and_inside_a_step_it_is_a_plain_agent(app, client, url):
    agent, _ = declare(app, Script([("price", {})]))
    agent.tool_plain(name="price")(lambda: 1)

    @app.step
    async def whole() -> str:
        return (await agent.run("hi")).output

    @app.workflow
    async def flow() -> str:
        return await whole()

    assert (await agent.run("hi")).output == "1"
    async with Worker(app, url):
        handle = await run(client, flow())
    assert (await handle.result(), await names(handle)) == ("1", ["whole"])
