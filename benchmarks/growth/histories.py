"""Replay of long histories, and of histories that are spread over many ancestors."""

from benchmarks.growth.volume import STEPS_AFTER_THE_CUT
from benchmarks.rig import app
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import FAILED, Deployment, deployment
from benchmarks.rig.tables import Ratio
from forkflow import Filter
from forkflow_workers import Worker

LENGTHS = (100, 1000, 10_000)
STEPS_IN_A_TRIAL = 120_000
RELAYS = 1200


async def replay(bench: Bench) -> None:
    # A smaller scale shortens the histories too, since the longest takes a while to make.
    lengths = {min(length, bench.scaled(10 * length)): None for length in LENGTHS}
    columns = [f"{length:,} steps" for length in lengths]
    table = bench.table("Replay", Ratio("Longest to shortest", columns[-1], columns[:1]))
    for column, length in zip(columns, lengths, strict=True):
        async with deployment(bench) as site:
            count = await site.fill_with_failures(
                max(1, bench.scaled(STEPS_IN_A_TRIAL) // length), real=1, steps=length
            )
            for _ in bench.repeats:
                seconds = await _run_branches(site, FAILED, count, STEPS_AFTER_THE_CUT)
                table.add("Microseconds a step", column, 1e6 * seconds / (count * length))


async def tenth_fork(bench: Bench) -> None:
    """Both forks inherit the same steps: the first from one ancestor, the tenth from ten."""
    count, failed = bench.scaled(RELAYS), Filter(unrecovered=True)
    inherited = app.LEGS * app.STEPS_IN_A_LEG - 1
    table = bench.table(f"Forks that replay {inherited} steps", Ratio("Ratio", "Tenth fork", ["First fork"]))
    async with deployment(bench) as first, deployment(bench) as tenth:
        for site, legs in ((first, [app.LEGS - 1]), (tenth, range(app.LEGS))):
            await _stumble(site, count, legs)
            require("workflows and forks", await site.client.count(Filter(status="ERROR")), count * len(legs))
        for _ in bench.repeats:
            for column, site in (("First fork", first), ("Tenth fork", tenth)):
                table.add("Per second", column, count / await _run_branches(site, failed, count, steps_each=1))


async def _stumble(site: Deployment, count: int, legs: list[int] | range) -> None:
    """Fails each relay at each of these legs in turn, with a fork in between."""
    await site.client.start_many(app.relay() for _ in range(count))
    app.broken_legs.update(legs)
    try:
        async with Worker(app.app, site.url):
            await site.drained()
            for leg in legs[:-1]:
                app.broken_legs.remove(leg)
                await (await site.client.fork_many(Filter(unrecovered=True))).finished()
    finally:
        app.broken_legs.clear()


async def _run_branches(site: Deployment, sources: Filter, count: int, steps_each: int) -> float:
    """A branch replays as any fork does, and leaves its source free for the next repeat."""
    before = await site.newest_key()
    await (await site.client.fork_many(sources, branch=True)).enqueued()
    return await site.run_since(before, count=count, steps_each=steps_each)
