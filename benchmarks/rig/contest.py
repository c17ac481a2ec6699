"""Engines side by side: tries each one's settings once, then repeats its best."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from benchmarks.engines.protocol import Engine, Setting
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import CheckFailed
from benchmarks.rig.isolation import Trial, play_alone
from benchmarks.rig.meter import Cost
from benchmarks.rig.tables import Ratio

Ready = TypeVar("Ready")

SUBJECT = "Forkflow"
TO_BETTER_PEER = Ratio("Ratio", SUBJECT, ("DBOS", "Absurd"))

# The shortest timed phase that counts. A peer's is longer, so that its start-up costs weigh less.
LEAST_SECONDS, LEAST_SECONDS_FOR_A_PEER = 1.0, 2.0


@dataclass
class Entry:
    """Entries for the same column compete for it."""

    column: str
    engine: Engine
    setting: str
    count: int  # raised if the trial turns out too short
    trial: Trial[Cost]


def entries(
    bench: Bench,
    engine: Engine,
    settings: Mapping[str, Setting[Ready]],
    trial: Callable[[Setting[Ready], Engine, str, int], Awaitable[Cost]],
    *,
    column: str | None = None,
    most: int | None = None,
) -> list[Entry]:
    """One for each of the first settings: as many as `--settings` says, else `most`, else all."""
    return [
        Entry(column or engine.NAME, engine, label, bench.scaled(setting.workflows), partial(trial, setting))
        for label, setting in list(settings.items())[: bench.options.settings or most]
    ]


async def contest(bench: Bench, name: str, field: Sequence[Entry]) -> AsyncIterator[tuple[str, Cost]]:
    """Yields a column and the cost of its best setting, once for each repeat."""
    winners = []
    for column in dict.fromkeys(entry.column for entry in field):
        tried = [(await _play(bench, name, entry), entry) for entry in field if entry.column == column]
        cost, winner = max(tried, key=lambda pair: pair[0].rate)
        bench.best_settings[name, column] = winner.setting
        winners.append(winner)
        yield column, cost
    # Engines take turns, so a machine that speeds up or slows down affects them alike.
    for winner in winners * (bench.options.repeats - 1):
        yield winner.column, await _play(bench, name, winner)


async def _play(bench: Bench, name: str, entry: Entry) -> Cost:
    label = f"{name}: {entry.engine.NAME}, {entry.setting}"
    least = (LEAST_SECONDS if entry.engine.NAME == SUBJECT else LEAST_SECONDS_FOR_A_PEER) * min(bench.options.scale, 1)
    while True:
        try:
            cost = await play_alone(bench, entry.trial, entry.engine, entry.count)
        except CheckFailed as failure:
            raise CheckFailed(f"{label}: {failure}") from None
        print(f"  {label}: {cost.count:,} in {cost.seconds:.2f} s", flush=True)
        if cost.seconds >= least:
            break
        entry.count = math.ceil(cost.rate * least * 1.4)
    trials = bench.settings_tried
    trials.add(label, "Per second", cost.rate, quietly=True)
    trials.add(label, "Workflows", cost.count, quietly=True)
    return cost
