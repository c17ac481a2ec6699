"""What the checker is given about the club. None of it comes through the engine's own code."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tests.chaos.club import provider
from tests.chaos.ledger import Ledger


class Deletion(NamedTuple):
    key: int
    id: str
    status: str
    result: str | None
    error: str | None
    continued: int | None
    finished_at: float | None
    at: float
    is_parent_live: bool


class Upgrade(NamedTuple):
    id: str
    status: str
    changed: list[str]  # columns


@dataclass(frozen=True)
class ClubEvidence:
    orders: dict[str, int]  # with how many months each was sent
    effects: dict[str, list[str]]  # by order, each as its action and part
    deletions: list[Deletion]
    upgrades: list[Upgrade]
    left: dict[str, int]  # rows at the end, by table
    last_tick: int | None
    endless_rows: int | None
    # These are only for the report.
    releases: int
    verified: int

    @cached_property
    def endings(self):
        """The last fork's, by the first id."""
        return {each.id.partition("~fork")[0]: each for each in self.deletions}


async def gather_club_evidence(team, observer, folder):
    requests = {file.name: Ledger(file).entries() for file in (folder / provider.FOLDER).iterdir()}
    tables = ("run", "checkpoint", "effect", "message")
    return ClubEvidence(
        orders=team.orders,
        effects={
            order: [label.partition(" ")[2] for label in provider.effects_in(entries)]
            for order, entries in requests.items()
        },
        deletions=[Deletion(*row) for row in await observer.fetch("SELECT * FROM chaos.deletion ORDER BY key")],
        upgrades=[Upgrade(*row) for row in await observer.fetch("SELECT * FROM chaos.upgrade")],
        left={table: await observer.value(f"SELECT count(*) FROM club.{table}") for table in tables},
        last_tick=team.last_tick,
        endless_rows=team.endless_rows,
        releases=team.release,
        verified=sum(entry.event == "void" for entries in requests.values() for entry in entries),
    )
