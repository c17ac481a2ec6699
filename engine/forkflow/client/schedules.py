"""Looks at schedules, and pauses, triggers or backfills them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from forkflow.client.handle import Handle
from forkflow.errors import InvalidArgument, NotFound, suggest
from forkflow.limits import check_moment
from forkflow.model.schedule import Schedule
from forkflow.model.start import Start, new_start
from forkflow.runs.starting import announce, insert, start_batch
from forkflow.store.hints import Hint
from forkflow.store.queries.manage import StoredSchedule, pause_schedule, schedules

if TYPE_CHECKING:
    from forkflow.client.client import Client

_MOST_TO_BACKFILL = 100_000


@dataclass(frozen=True)
class ScheduleInfo:
    name: str
    workflow: str
    cron: str
    timezone: str
    catch_up: str
    paused: bool
    next_at: datetime


class ScheduleHandle:
    def __init__(self, client: "Client", name: str) -> None:
        self._client, self._database, self.name = client, client._database, name

    async def get(self) -> ScheduleInfo:
        return schedule_info(await self._row())

    async def pause(self) -> None:
        await self._set_paused(True)

    async def resume(self) -> None:
        """The ticks missed meanwhile follow the schedule's `catch_up`."""
        await self._set_paused(False)

    async def trigger(self) -> Handle[Any]:
        """Start one run now, besides the ticks."""
        row = await self._row()
        ((run, call),) = starts(Schedule.load(row.definition), [row.now])
        (id,) = await start_batch(self._database, [Start(run._replace(id=f"{run.id}+{uuid4().hex[:12]}"), call)])
        return self._client.handle(id)

    async def backfill(self, start: datetime, end: datetime) -> list[Handle[Any]]:
        """Start the ticks from `start` to `end`, both included. One that has run already doesn't run again."""
        schedule = Schedule.load((await self._row()).definition)
        if check_moment("A backfill's start", start) > check_moment("A backfill's end", end):
            raise InvalidArgument("A backfill's start must come before its end.")
        ticks = list(islice(schedule.timing.between(start, end), _MOST_TO_BACKFILL + 1))
        if len(ticks) > _MOST_TO_BACKFILL:
            raise InvalidArgument(f"That is past the limit of {_MOST_TO_BACKFILL:,} ticks. Backfill it in parts.")
        batch = starts(schedule, ticks)
        ids = await insert(self._database, batch)
        announce(self._database.hints, batch)
        return [
            self._client.handle(id if isinstance(id, str) else run.id) for id, (run, _) in zip(ids, batch, strict=True)
        ]

    async def _set_paused(self, paused: bool) -> None:
        await self._row()
        await pause_schedule(self._database, name=self.name, paused=paused)
        self._database.hints.announce(Hint.SCHEDULES)

    async def _row(self) -> StoredSchedule:
        rows = {row.name: row for row in await schedules(self._database)}
        if self.name not in rows:
            raise NotFound(f"No worker has declared a schedule named {self.name!r}. {suggest(self.name, rows)}")
        return rows[self.name]


def starts(schedule: Schedule, ticks: Iterable[datetime]) -> list[Start]:
    return [new_start(*schedule.call(tick)) for tick in ticks]


def schedule_info(row: StoredSchedule) -> ScheduleInfo:
    schedule = Schedule.load(row.definition)
    timing = schedule.timing
    return ScheduleInfo(
        schedule.name, schedule.workflow, timing.cron, timing.timezone, schedule.catch_up, row.paused, row.next_at
    )
