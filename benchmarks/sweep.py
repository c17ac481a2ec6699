"""Tries every setting once, then repeats the winners."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from benchmarks import engines
from benchmarks.engines.protocol import Setting
from benchmarks.results import Results
from benchmarks.scenarios import Phase
from benchmarks.server import Server
from benchmarks.trial import Trial, measure


def sweep(server: Server, names: list[str], *, repeats: int, scale: float, quick: bool) -> Results:
    results = Results(names)

    def sized(settings: Mapping[str, Setting[Any]]) -> list[tuple[str, int]]:
        counts = [(label, max(1, round(setting.workflows * scale))) for label, setting in settings.items()]
        return counts[:1] if quick else counts

    def play(trials: Iterable[Trial]) -> None:
        for trial in trials:
            seconds = measure(trial, server, scale)
            results.add(trial, seconds)
            times = ", ".join(f"{phase} {elapsed:.2f} s" for phase, elapsed in seconds.items())
            print(f"{trial}: {times}", file=sys.stderr)

    for name in names:
        engine = engines.load(name)
        play(Trial(name, count, enqueuer=label) for label, count in sized(engine.ENQUEUERS))
        play(Trial(name, count, worker=label) for label, count in sized(engine.WORKERS))
        best_worker = results.best(name, Phase.RUN).trial.worker
        play(Trial(name, count, forker=label, worker=best_worker) for label, count in sized(engine.FORKERS))

    # Engines take turns, so a machine that speeds up or slows down affects them alike.
    winners = dict.fromkeys(each.trial for phase in Phase for name in names for each in results.winners(name, phase))
    for _ in range(repeats - 1):
        play(winners)
    return results
