"""The rates measured so far, and which setting is an engine's best."""

import statistics
from dataclasses import dataclass, field

from benchmarks.engines import SUBJECT
from benchmarks.scenarios import Phase, Seconds
from benchmarks.trial import Trial


@dataclass
class Series:
    """Workflows per second in one phase, for each repeat of one trial."""

    trial: Trial
    phase: Phase
    rates: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.rates)


class Results:
    def __init__(self, engines: list[str]) -> None:
        self.engines = engines
        self._series: dict[tuple[Trial, Phase], Series] = {}

    def add(self, trial: Trial, seconds: Seconds) -> None:
        for phase, elapsed in seconds.items():
            series = self._series.setdefault((trial, phase), Series(trial, phase))
            series.rates.append(trial.workflows / elapsed)

    def ranked(self, engine: str, phase: Phase) -> list[Series]:
        """Best first. A repeated setting outranks one that was tried once, which may have been lucky."""
        tried = [each for each in self._series.values() if (each.trial.engine, each.phase) == (engine, phase)]
        return sorted(tried, key=lambda series: (len(series.rates), series.median), reverse=True)

    def best(self, engine: str, phase: Phase) -> Series:
        return self.ranked(engine, phase)[0]

    def winners(self, engine: str, phase: Phase) -> list[Series]:
        """The best through the engine's library and, where that was tried, the best by hand-written SQL."""
        by_way = {series.trial.bypasses_library: series for series in reversed(self.ranked(engine, phase))}
        return [by_way[way] for way in sorted(by_way)]

    def ratio_to_best_peer(self, phase: Phase, *, count_sql: bool) -> float | None:
        peers = [
            series.median
            for engine in self.engines
            if engine != SUBJECT
            for series in self.winners(engine, phase)
            if count_sql or not series.trial.bypasses_library
        ]
        if SUBJECT not in self.engines or not peers:
            return None
        return self.best(SUBJECT, phase).median / max(peers)
