"""Brings the schema up to date. Each step commits with a note of its progress, so the work resumes after a kill."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib import import_module

import asyncpg

from forkflow.errors import DatabaseError
from forkflow.store import migrations
from forkflow.store.connection import Connection
from forkflow.store.migrations import MIGRATIONS, Migration, schema_version
from forkflow.store.queries import migration as queries
from forkflow.store.queries.migration import Applied
from forkflow.store.statements import in_schema

_LOCK_POLL_SECONDS = 0.05
# Everyone else queues behind a change of a table that waits for its lock. So it soon gives way, and is tried again.
_STEP_SETTINGS = {"lock_timeout": "2s", "statement_timeout": "0"}


async def migrate(connection: Connection) -> list[int]:
    """Return the numbers of the migrations applied. A current schema needs no lock and no right to change it."""
    server = connection.server
    try:
        if not await _pending(connection):
            return []
        async with _only_migrator(connection):
            with closing(Connection(server, timeout=None)) as working:
                pending = await _pending(working)
                await (_create if len(pending) == len(MIGRATIONS) else _upgrade)(working, pending)
        return [migration.number for migration, _ in pending]
    except DatabaseError as error:
        if isinstance(error.__cause__, asyncpg.InsufficientPrivilegeError):
            raise DatabaseError(
                f"This role can't read or set up the schema {server.schema!r}: {error.__cause__}. Run "
                "`forkflow migrate` as a role that may create it, and grant this one its use."
            ) from None
        raise


async def require_current(connection: Connection) -> list[int]:
    if pending := await _pending(connection):
        problem = "no" if len(pending) == len(MIGRATIONS) else "an old"
        raise DatabaseError(
            f"There is {problem} Forkflow schema {connection.server.schema!r} in {connection.server}. "
            "Check the database and the schema, or run `forkflow migrate`."
        )
    return []


async def _pending(connection: Connection) -> list[tuple[Migration, Applied]]:
    """This code's migrations that aren't finished, each with how far it has got."""
    schema = connection.server.schema
    found = await queries.find_schema(connection, schema=schema)
    applied = (
        {each.number: each for each in await queries.applied_migrations(connection)} if found.has_migrations else {}
    )
    if (needed := max((each.oldest_code for each in applied.values()), default=0)) > schema_version():
        raise DatabaseError(
            f"The schema {schema!r} is at version {max(applied)}, which needs a Forkflow that knows version {needed}. "
            f"This one knows only {schema_version()}. Upgrade Forkflow."
        )
    progress = [applied.get(each.number, Applied(each.number, each.oldest_code, False, 0, 0)) for each in MIGRATIONS]
    return [(migration, done) for migration, done in zip(MIGRATIONS, progress, strict=True) if not done.is_finished]


@asynccontextmanager
async def _only_migrator(connection: Connection) -> AsyncIterator[None]:
    """Others poll for the lock. Waiting in the server would hold a snapshot, which the build of an index waits for."""
    while True:
        async with connection.transaction(also={"idle_in_transaction_session_timeout": "0"}):
            if await queries.try_to_lock_migrations(connection, schema=connection.server.schema):
                await connection.execute("SELECT")  # or the last statement would keep its snapshot
                yield
                return
        await asyncio.sleep(_LOCK_POLL_SECONDS)


async def _create(connection: Connection, pending: list[tuple[Migration, Applied]]) -> None:
    """A new schema has no rows and no users, so one transaction makes all of it."""
    schema = connection.server.schema
    async with connection.transaction(search=True):
        found = await queries.find_schema(connection, schema=schema)
        if not found.has_schema:
            await queries.create_schema(connection)
        if not found.has_migrations:
            await queries.create_migrations(connection)
        await queries.add_progress_to_migrations(connection)
        for migration, progress in pending:
            for step in migration.steps:
                if not step.is_backfill:
                    await connection.execute(in_schema(step.sql, schema))
            await queries.note_progress(connection, progress=progress._replace(is_finished=True))


async def _upgrade(connection: Connection, pending: list[tuple[Migration, Applied]]) -> None:
    oldest_code = max((migration.oldest_code for migration, _ in pending), default=0)
    for migration, progress in pending:
        while not progress.is_finished:
            progress = await _advance(connection, migration, progress, oldest_code)


async def _advance(connection: Connection, migration: Migration, progress: Applied, oldest_code: int) -> Applied:
    step = migration.steps[progress.steps_done]
    sql, cursor = in_schema(step.sql, connection.server.schema), None
    if step.kind == "index":
        await _build_index(connection, sql)
    async with connection.transaction(also=_STEP_SETTINGS):
        if not progress.steps_done:
            await _refuse_beside_outdated_workers(connection, oldest_code)
            await queries.add_progress_to_migrations(connection)
        if step.kind == "transaction":
            await connection.execute(sql)
        elif step.kind == "batches":
            ((cursor,),) = await connection.fetch_sql(sql, progress.cursor)
        elif step.kind == "python":
            cursor = await import_module(f"{migrations.__name__}.{sql.strip()}").run(
                connection.fetch_sql, progress.cursor
            )
        steps_done = progress.steps_done + (cursor is None)
        progress = progress._replace(
            is_finished=steps_done == len(migration.steps), steps_done=steps_done, cursor=cursor or 0
        )
        await queries.note_progress(connection, progress=progress)
    return progress


async def _build_index(connection: Connection, sql: str) -> None:
    (name,) = re.findall(r"INDEX (\w+) ON", sql)
    # A build that was cut off leaves an invalid index behind.
    await connection.execute(in_schema(f"DROP INDEX CONCURRENTLY IF EXISTS forkflow.{name}", connection.server.schema))
    await connection.execute(sql.replace(f"INDEX {name}", f"INDEX CONCURRENTLY {name}"))


async def _refuse_beside_outdated_workers(connection: Connection, oldest_code: int) -> None:
    await queries.keep_workers_out(connection)
    if processes := await queries.outdated_workers(connection, oldest_code=oldest_code):
        raise DatabaseError(
            f"The schema {connection.server.schema!r} needs a migration that workers of an older Forkflow wouldn't "
            f"survive, and {len(processes)} of them still hold leases, such as {processes[0]}. Nothing was changed. "
            "Stop those workers, run `forkflow migrate`, and start the new ones. Their workflows wait meanwhile."
        )
    await queries.forget_outdated_workers(connection, oldest_code=oldest_code)
