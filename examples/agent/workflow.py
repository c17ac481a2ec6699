"""The agent's loop, in two versions. Each reply and each use of a tool is a step, so none is paid for twice."""

from collections.abc import Callable
from typing import Any

import forkflow
from examples.agent import scripted_model
from examples.agent.scripted_model import ToolCall, Turn

MOST_TURNS = 10
DOLLARS_PER_EURO = 1.25


def build(version: str, to_dollars: Callable[[int], int]) -> forkflow.App:
    """Versions are normally separate deployments. Here they share a file."""
    app = forkflow.App(version=version)
    tools: dict[str, Callable[[Any], int]] = {
        "flight_price": lambda city: {"Lisbon": 230}[city],
        "hotel_price": lambda city: {"Lisbon": 90}[city],
        "to_dollars": to_dollars,
    }

    @app.step(retry=forkflow.Retry(attempts=3), timeout=60)
    async def ask_model(question: str, turns: list[Turn]) -> ToolCall | str:
        reply = await scripted_model.reply(question, turns)
        print(f"  {version} model: {reply}")
        return reply

    @app.step
    async def use_tool(call: ToolCall) -> int:
        result = tools[call.tool](call.argument)
        print(f"  {version} tool:  {result}")
        return result

    @app.workflow
    async def agent(question: str) -> str:
        turns: list[Turn] = []
        for _ in range(MOST_TURNS):
            reply = await ask_model(question, turns)
            if isinstance(reply, str):
                return reply
            turns.append(Turn(reply, await use_tool(reply)))
        raise RuntimeError(f"The agent had no answer after {MOST_TURNS} turns.")

    return app


v1 = build("v1", lambda euros: round(euros / DOLLARS_PER_EURO))  # the bug: the rate is upside down
v2 = build("v2", lambda euros: round(euros * DOLLARS_PER_EURO))
