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
            first = await client.start(forkflow.Call("answer", question=QUESTION))
            print("v1 answers:", await first.result())

        print("\nThe conversion is wrong. Fork from there on v2:")
        async with Worker(v2, url):
            fork = await client.fork(first.id, from_step="travel.tool.to_dollars", version="v2")
            print("v2 answers:", await fork.result())

        print("\nThe fork beside its source:")
        for position, step in enumerate(await client.compare(fork.id)):
            print(f"  {position} {step.name:<24} {step.change}")


with temporary_database() as database:
    asyncio.run(main(database.url))
