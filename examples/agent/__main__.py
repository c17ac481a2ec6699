"""Runs the agent on v1 and forks it on v2, on a throwaway PostgreSQL."""

import asyncio

import forkflow
from examples.agent.scripted_model import QUESTION
from examples.agent.workflow import v1, v2
from forkflow.local import temporary_database
from forkflow_workers import Worker


async def main(url: str) -> None:
    print(f"The model here is a scripted stand-in, not a language model.\n\n{QUESTION}")
    async with forkflow.connect(url) as client:
        async with Worker(v1, url):
            first = await client.start(forkflow.Call("agent", question=QUESTION))
            print("v1 answers:", await first.result())

        # Nothing failed, and use_tool ran three times, so the cut is given as a position.
        conversion = [step for step in await first.steps() if step.name == "use_tool"][-1]
        print(f"\nThe conversion at step {conversion.position} is wrong. Fork from there on v2:")
        async with Worker(v2, url):
            fork = await client.fork(first.id, from_step=conversion.position, version="v2")
            print("v2 answers:", await fork.result())

        print("\nThe fork beside its source:")
        for position, step in enumerate(await client.compare(fork.id)):
            print(f"  {position} {step.name:<9} {step.change}")


with temporary_database() as database:
    asyncio.run(main(database.url))
