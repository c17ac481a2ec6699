"""Looks at schedules, and creates, changes, triggers or deletes them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from forkflow.client.handle import Handle
from forkflow.errors import IdConflict, InvalidArgument, NotFound, suggest
from forkflow.limits import check_moment
from forkflow.model.call import Call
from forkflow.model.schedule import CatchUp, Schedule
from forkflow.model.start import Start, new_start
from forkflow.model.workflow import Workflow
from forkflow.runs.plain_secrets import encrypt_schedule
from forkflow.runs.starting import announce, insert, start_batch
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries import manage
from forkflow.store.queries.manage import StoredSchedule, pause_schedule, schedules
from forkflow.store.queries.versions import lock_declarations
from forkflow.store.query import Store
from forkflow.values.codec import load_plain
from forkflow.values.digest import digest_arguments

if TYPE_CHECKING:
    from forkflow.client.running import Runner

_MOST_TO_BACKFILL = 100_000


@dataclass(frozen=True)
class ScheduleInfo:
    """A schedule and its state.

    Attributes:
        name: Its name.
        workflow: The name of the workflow that it starts.
        cron: When it ticks.
        timezone: The zone that `cron` is read in.
        catch_up: Which missed ticks run: "latest", "all" or "none".
        paused: Whether it is paused.
        next_at: Its next tick.
        is_dynamic: Whether `Client.create_schedule` made it.
        is_declared: Whether a live worker of the current version declares it. One that is neither doesn't fire.
    """

    name: str
    workflow: str
    cron: str
    timezone: str
    catch_up: str
    paused: bool
    next_at: datetime
    is_dynamic: bool
    is_declared: bool


class ScheduleHandle:
    """A handle on one schedule, from `Client.schedule`. Its methods raise `NotFound` if the schedule doesn't exist."""

    def __init__(self, client: "Runner", name: str) -> None:
        self._client, self._database, self.name = client, client._database, name

    async def get(self) -> ScheduleInfo:
        """The schedule and its state."""
        return schedule_info(await self._row())

    async def pause(self) -> None:
        """Start nothing at its ticks until `resume`."""
        await self._set_paused(True)

    async def resume(self) -> None:
        """Go on from a pause. The ticks missed meanwhile follow the schedule's `catch_up`."""
        await self._set_paused(False)

    async def trigger(self) -> Handle[Any]:
        """Start one run now, besides the ticks."""
        row = await self._row()
        ((run, call),) = starts(Schedule.load(row.definition), [row.now])
        (id,) = await start_batch(self._database, [Start(run._replace(id=f"{run.id}+{uuid4().hex[:12]}"), call)])
        return self._client.handle(id)

    async def backfill(self, start: datetime, end: datetime) -> list[Handle[Any]]:
        """Start the ticks from `start` to `end`, both included. One that has run already doesn't run again.

        Raises:
            InvalidArgument: The end comes before the start, or there are more than 100,000 ticks.
        """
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

    async def update(
        self,
        cron: str | None = None,
        call: Workflow[..., Any] | Call[Any] | None = None,
        *,
        timezone: str | ZoneInfo | None = None,
        catch_up: CatchUp | bool | None = None,
    ) -> None:
        """Change the `cron`, `call`, `timezone` or `catch_up` of a schedule. What is left out stays as it is.

        Raises:
            InvalidArgument: The schedule comes from `App.schedule`, and not from `Client.create_schedule`.
        """

        async def change(connection: Connection) -> None:
            await lock_declarations(connection)
            if not (row := await _find(connection, self.name)).is_dynamic:
                raise InvalidArgument(f"Schedule {self.name!r} comes from app.schedule. Change it there, and deploy.")
            old = Schedule.load(row.definition)
            new = Schedule.of(
                old.timing.cron if cron is None else cron,
                Call(old.workflow) if call is None else call,
                old.timing.timezone if timezone is None else timezone,
                old.catch_up if catch_up is None else catch_up,
                self.name,
            )
            await _save(connection, replace(old, timing=new.timing, catch_up=new.catch_up) if call is None else new)

        await self._database.transact(change)
        self._database.hints.announce(Hint.SCHEDULES)

    async def delete(self) -> None:
        """Delete the schedule. The workflows that it has started stay.

        Raises:
            InvalidArgument: A live worker declares it.
        """
        if (await self._row()).is_declared:
            raise InvalidArgument(
                f"A live worker declares schedule {self.name!r}. Pause it, or deploy a version without it first."
            )
        await manage.delete_schedule(self._database, name=self.name)

    async def _set_paused(self, paused: bool) -> None:
        await self._row()
        await pause_schedule(self._database, name=self.name, paused=paused)
        self._database.hints.announce(Hint.SCHEDULES)

    async def _row(self) -> StoredSchedule:
        return await _find(self._database, self.name)


async def create_schedule(database: Database, schedule: Schedule) -> None:
    async def create(connection: Connection) -> None:
        await lock_declarations(connection)
        row = await manage.schedule(connection, name=schedule.name)
        if row and not (row.is_dynamic and _comparable(Schedule.load(row.definition)) == _comparable(schedule)):
            raise IdConflict(f"Another schedule is named {schedule.name!r}. Update or delete it, or use a new name.")
        await _save(connection, schedule)

    await database.transact(create)
    database.hints.announce(Hint.SCHEDULES)


def _comparable(schedule: Schedule) -> tuple[Schedule, int]:
    """An encrypted input is stored as another text each time."""
    return replace(schedule, input=""), digest_arguments(load_plain(schedule.input), {})


async def _save(store: Store, schedule: Schedule) -> None:
    next_at = next(schedule.timing.after(await manage.clock(store)))
    await manage.declare_schedule(
        store,
        name=schedule.name,
        next_at=next_at,
        definition=(await encrypt_schedule(store, schedule)).dump(),
        is_dynamic=True,
    )


async def _find(store: Store, name: str) -> StoredSchedule:
    if row := await manage.schedule(store, name=name):
        return row
    raise NotFound(
        f"There is no schedule named {name!r}. {suggest(name, [row.name for row in await schedules(store)])}"
    )


def starts(schedule: Schedule, ticks: Iterable[datetime]) -> list[Start]:
    return [new_start(*schedule.call(tick)) for tick in ticks]


def schedule_info(row: StoredSchedule) -> ScheduleInfo:
    schedule = Schedule.load(row.definition)
    timing = schedule.timing
    return ScheduleInfo(
        schedule.name,
        schedule.workflow,
        timing.cron,
        timing.timezone,
        schedule.catch_up,
        row.paused,
        row.next_at,
        row.is_dynamic,
        row.is_declared,
    )
