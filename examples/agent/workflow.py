"""A pydantic-ai agent, in two versions. Each reply and each use of a tool is a step, so none is paid for twice."""

from collections.abc import Callable

from pydantic_ai import Agent
from pydantic_ai.models.function import FunctionModel

import forkflow
from examples.agent.scripted_model import reply
from forkflow.pydantic_ai import ForkflowDurability

DOLLARS_PER_EURO = 1.25


def build(version: str, convert: Callable[[int], float]) -> forkflow.App:
    """Versions are normally separate deployments. Here they share a file."""
    app = forkflow.App(version=version)
    durability = ForkflowDurability(app, model={"retry": forkflow.Retry(attempts=3), "timeout": 60})
    agent = Agent(FunctionModel(reply), name="travel", capabilities=[durability])

    @agent.tool_plain
    def flight_price(city: str) -> int:
        """A return flight, in euros."""
        return {"Lisbon": 230}[city]

    @agent.tool_plain
    def hotel_price(city: str) -> int:
        """One night, in euros."""
        return {"Lisbon": 90}[city]

    @agent.tool_plain
    def to_dollars(euros: int) -> int:
        return round(convert(euros))

    @app.workflow
    async def answer(question: str) -> str:
        return (await agent.run(question)).output

    return app


v1 = build("v1", lambda euros: euros / DOLLARS_PER_EURO)  # the bug: the rate is upside down
v2 = build("v2", lambda euros: euros * DOLLARS_PER_EURO)
