"""What a scenario is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import engines
from benchmarks.engines.protocol import Engine
from benchmarks.rig.server import Server
from benchmarks.rig.tables import Ratio, Table


@dataclass(frozen=True)
class Options:
    engines: list[str]
    scale: float
    repeats: int
    settings: int | None
    statements: bool


@dataclass
class Bench:
    options: Options
    server: Server
    folder: Path
    tables: dict[str, Table] = field(default_factory=dict)
    settings_tried: Table = field(default_factory=lambda: Table("Every setting tried", ()))
    best_settings: dict[tuple[str, str], str] = field(default_factory=dict)  # by a contest's name and the column

    @property
    def repeats(self) -> range:
        return range(self.options.repeats)

    def engines(self, *among: str) -> list[Engine]:
        return [engines.load(name) for name in self.options.engines if name in (among or engines.NAMES)]

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.options.scale))

    def table(self, title: str, *ratios: Ratio) -> Table:
        """Scenarios that give the same title share the table."""
        return self.tables.setdefault(title, Table(title, ratios))


Scenario = Callable[[Bench], Awaitable[None]]


def by_name(*scenarios: Scenario) -> dict[str, Scenario]:
    return {scenario.__name__: scenario for scenario in scenarios}
