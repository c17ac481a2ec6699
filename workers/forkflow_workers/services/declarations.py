"""Applies the app's queues and schedules whenever its version is the current one."""

from typing import NoReturn

from forkflow.model.app import App
from forkflow.model.queue import Queue
from forkflow.model.schedule import Schedule
from forkflow.runs.plain_secrets import declarations_of, encrypt_schedule, encrypt_schedules, open_inputs
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint
from forkflow.store.queries import manage
from forkflow.store.queries import versions as queries
from forkflow.store.queries.claim import Abilities
from forkflow.values.provisional import is_provisional_wanted
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.outage import repeat


class Declarations:
    def __init__(self, app: App, database: Database, abilities: Abilities, lease: Lease) -> None:
        self._app, self._database, self._abilities, self._lease = app, database, abilities, lease
        self.is_current = False
        self.schedules: list[str] = []  # those that this worker fires
        self._applied: tuple[list[Queue], list[Schedule]] | None = None
        self._noted: tuple[int | None, list[str]] | None = None
        self._workflows: list[queries.Declaration] = []
        self._opened_up_to = 0

    async def introduce(self) -> None:
        self._workflows = workflows = declarations_of(self._app)
        await queries.introduce_version(self._database, version=self._app.version, workflows=workflows)
        await encrypt_schedules(self._database, workflows, self._app.version)

    async def run(self) -> NoReturn:
        alarm = self._database.hints.alarm(Hint.VERSIONS)

        async def turn() -> None:
            await alarm.wait_at_most(POLL_SECONDS)
            await self.refresh()

        await repeat("declarations", turn)

    async def refresh(self) -> None:
        """The app is read anew each time, since it may declare more while its worker runs."""
        database, declared = self._database, (list(self._app.queues.values()), list(self._app.schedules.values()))
        is_current, is_overwritten = await queries.standing(database, abilities=self._abilities)
        if is_current and (is_overwritten or declared != self._applied):
            await database.transact(lambda connection: self._apply(connection, *declared))
            self._applied = declared
            database.hints.announce(Hint.VERSIONS)
        self.is_current, self.schedules = is_current, [schedule.name for schedule in declared[1] if is_current]
        if (noted := (self._lease.worker, self.schedules)) != self._noted:
            await queries.note_schedules(database, worker=noted[0], names=noted[1])
            self._noted = noted
        if is_provisional_wanted():
            versions = (self._app.version, "") if is_current else (self._app.version,)
            self._opened_up_to = await open_inputs(database, self._workflows, versions, self._opened_up_to)

    async def _apply(self, connection: Connection, queues: list[Queue], schedules: list[Schedule]) -> None:
        await queries.lock_declarations(connection)  # so that the last to be noted is the one that holds
        for queue in queues:
            await manage.declare_queue(connection, limits=queue.stored(), declared=repr(queue.stored()._asdict()))
        now = await manage.clock(connection)
        for schedule in schedules:
            next_at, stored = next(schedule.timing.after(now)), (await encrypt_schedule(connection, schedule)).dump()
            await manage.declare_schedule(
                connection, name=schedule.name, next_at=next_at, definition=stored, is_dynamic=False
            )
        await queries.note_declared(connection, version=self._app.version)
