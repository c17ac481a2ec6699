"""Starts a workflow for each tick of the app's schedules. Any worker that declares a schedule may do it."""

from typing import NoReturn

from forkflow.client.schedules import starts
from forkflow.client.starting import insert
from forkflow.definitions.schedule import Schedule
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Topic
from forkflow.store.link import Link
from forkflow_workers.services.outage import repeat


async def declare_schedules(database: Database, schedules: list[Schedule]) -> None:
    for schedule in schedules:
        ((now,),) = await database.fetch("clock")
        next_at = next(schedule.timing.after(now))
        await database.fetch("declare_schedule", name=schedule.name, next_at=next_at, definition=schedule.dump())


async def tick(database: Database, names: list[str]) -> NoReturn:
    alarm = database.hints.alarm(Topic.SCHEDULES)

    async def start_due(link: Link) -> None:
        for row in await link.fetch("due_schedules", names=names):
            schedule = Schedule.load(row["definition"])
            ticks, next_at = schedule.due(row["next_at"], row["now"])
            await insert(link, starts(schedule, ticks))  # a tick whose id is taken has already run
            await link.fetch("advance_schedule", name=schedule.name, next_at=next_at)

    async def turn() -> None:
        ((seconds,),) = await database.fetch("seconds_to_next_tick", names=names)
        if seconds is not None and seconds <= 0:
            await database.transact(start_due)
            database.hints.announce(Topic.WORK)
        await alarm.wait_at_most(POLL_SECONDS if seconds is None else min(max(seconds, 0.01), POLL_SECONDS))

    await repeat("schedules", turn)
