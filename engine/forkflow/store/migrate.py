"""Brings the schema up to date, under a lock and in one transaction."""

from importlib.resources import files

import asyncpg

from forkflow.errors import DatabaseError
from forkflow.store.link import Link
from forkflow.store.statements import in_schema

MIGRATIONS = {int(file.name[:4]): file for file in (files(__package__) / "migrations").iterdir()}
LATEST = max(MIGRATIONS)


async def migrate(link: Link) -> list[int]:
    """Return the numbers of the migrations applied. A current schema needs no lock and no right to change it."""
    schema = link.server.schema
    try:
        if await _version(link) == LATEST:
            return []
        async with link.transaction(search=True):
            await link.fetch("lock_migrations", schema=schema)
            (found,) = await link.fetch("find_schema", schema=schema)
            if not found["has_schema"]:
                await link.fetch("create_schema")
            if not found["has_migrations"]:
                await link.fetch("create_migrations")
            missing = list(range(await _version(link) + 1, LATEST + 1))
            for number in missing:
                await link.execute(in_schema(MIGRATIONS[number].read_text("utf-8"), schema))
                await link.fetch("note_migration", number=number)
            return missing
    except DatabaseError as error:
        if isinstance(error.__cause__, asyncpg.InsufficientPrivilegeError):
            raise DatabaseError(
                f"This role can't read or set up the schema {schema!r}: {error.__cause__}. Run `forkflow migrate` "
                "as a role that may create it, and grant this one its use."
            ) from None
        raise


async def _version(link: Link) -> int:
    (found,) = await link.fetch("find_schema", schema=link.server.schema)
    version: int = (await link.fetch("schema_version"))[0]["number"] if found["has_migrations"] else 0
    if version > LATEST:
        raise DatabaseError(
            f"The schema {link.server.schema!r} is at version {version}, and this Forkflow knows only "
            f"{LATEST}. Upgrade Forkflow."
        )
    return version


async def require_current(link: Link) -> list[int]:
    if (version := await _version(link)) < LATEST:
        problem = "an old" if version else "no"
        raise DatabaseError(
            f"There is {problem} Forkflow schema {link.server.schema!r} in {link.server}. "
            "Check the database and the schema, or run `forkflow migrate`."
        )
    return []
