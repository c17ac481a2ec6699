"""Triage, plans, and forks of other shapes."""

from dataclasses import replace
from typing import Any

from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import FAILED, deployment
from benchmarks.rig.tables import Ratio
from forkflow import Filter

PLAIN = "2 steps"

# How many to fork in a trial, how many to fail for real, and the workflow's arguments.
SHAPES: dict[str, tuple[int, int, dict[str, Any]]] = {
    PLAIN: (45_000, 2000, {}),
    "50 steps": (10_000, 200, {"steps": 50}),
    "2 steps of 100 KB": (2000, 100, {"size": 100_000}),
    "3 racing branches of 2 steps": (8000, 24_000, {"branches": 3}),  # all real, since copies would race alike
}


async def triage(bench: Bench) -> None:
    parts = max(10, bench.options.repeats)
    async with deployment(bench) as site:
        count = await site.fill_with_failures(bench.scaled(1_000_000 // parts), parts=parts)
        table = bench.table(f"With {count * parts:,} failures")
        for _ in bench.repeats:
            seconds, groups = await site.timed(site.client.failures())
            require("failures", sum(group.count for group in groups), count * parts)
            table.add(f"Triage into {len(groups)} groups", "Seconds", seconds)
        async with site.worker():
            seconds, plan = await site.timed(site.client.plan_fork(_part(0)))
        require("planned", (plan.forked, plan.replay_checked, plan.problems), (count, True, []))
        table.add(f"A plan for {count:,}, replaying {plan.replayed}", "Seconds", seconds)
        for part in bench.repeats:
            table.add(f"Forking {count:,}", "Seconds", await site.fork(_part(part), count))


async def fork_shapes(bench: Bench) -> None:
    table = bench.table("Forks of other shapes", Ratio("Ratio", "Per second", [f"With {PLAIN}"]))
    for row, (wanted, real, arguments) in SHAPES.items():
        async with deployment(bench) as site:
            count = await site.fill_with_failures(
                bench.scaled(wanted), parts=len(bench.repeats), real=real, **arguments
            )
            for part in bench.repeats:
                table.add(row, "Per second", count / await site.fork(_part(part), count))
        table.add(row, f"With {PLAIN}", *table.rows[PLAIN]["Per second"], quietly=True)


def _part(number: int) -> Filter:
    return replace(FAILED, id_prefix=f"{number}-")
