"""All that the checker is given. None of it comes through the engine's own code."""

import json
import shutil
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tests.chaos.club.evidence import ClubEvidence, gather_club_evidence
from tests.chaos.ledger import Entry


class Event(NamedTuple):
    """A row of chaos.event; see audit.sql."""

    number: int
    at: float  # before its commit
    xact: int
    process: str | None
    kind: str
    run: int | None
    worker: int | None
    old: str | None
    new: str | None
    step: str | None
    label: str | None
    began_at: float | None  # of its transaction


class Run(NamedTuple):
    id: str
    queue: str
    key: str | None
    status: str
    result: object
    error: str | None
    forked_from: str | None
    parent: str | None


@dataclass
class Claim:
    run: int
    began: Event
    ended: Event | None = None

    @property
    def was_taken_over(self):
        return self.ended is not None and self.ended.process != self.began.process


@dataclass(frozen=True)
class Evidence:
    acknowledged: list[str]
    runs: dict[int, Run]  # by key
    events: list[Event]
    ledger: list[Entry]
    bookings: list[str]
    till: int
    logs: dict[str, str]
    mishaps: list[str]
    club: ClubEvidence | None
    # These are only for the report.
    strikes: list
    recoveries: int
    races: int

    @cached_property
    def claims(self):
        claims, held = [], {}
        for event in self.events:
            if event.kind == "status":
                if event.run in held:
                    held.pop(event.run).ended = event
                if event.new == "RUNNING":
                    held[event.run] = Claim(event.run, event)
                    claims.append(held[event.run])
        return claims

    def claim_behind(self, workflow_id, process, at):
        """The last claim that this process had made on the workflow by then."""
        earlier = (claim for claim in reversed(self._claims_by_holder[workflow_id, process]) if claim.began.at < at)
        return next(earlier, None)

    @cached_property
    def _claims_by_holder(self):
        claims = defaultdict(list)
        for claim in self.claims:
            claims[self.runs[claim.run].id, claim.began.process].append(claim)
        return claims

    @cached_property
    def lease_ends(self):
        return {event.worker: event for event in self.events if event.kind == "lease ended"}


_RUNS = """
    SELECT run.key, id, queue, workflows.key, status, result, error ->> 'type', forked_from, parent
    FROM (SELECT key, id FROM forkflow.run) AS run JOIN forkflow.workflows USING (id) ORDER BY run.key
"""


async def gather_evidence(stage):
    observer, rig = stage.observer, stage.rig
    runs = {key: Run(*row) for key, *row in await observer.fetch(_RUNS)}
    server_log = rig.folder / "postgres.log"
    shutil.copy(rig.database.home / server_log.name, server_log)
    return Evidence(
        acknowledged=stage.application.acknowledged,
        runs={key: run._replace(result=json.loads(run.result or "null")) for key, run in runs.items()},
        events=[Event(*row) for row in await observer.fetch("SELECT * FROM chaos.event ORDER BY number")],
        ledger=stage.ledger.entries(),
        bookings=[label for (label,) in await observer.fetch("SELECT label FROM chaos.booking")],
        till=await observer.value("SELECT sum(total) FROM chaos.till"),
        logs={worker.name: worker.log.read_text() for worker in rig.workers},
        mishaps=stage.mishaps,
        club=stage.team and await gather_club_evidence(stage.team, observer, rig.folder),
        strikes=stage.strikes,
        recoveries=len(stage.operators.recoveries),
        races=rig.races(),
    )
