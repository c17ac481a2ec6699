"""Creates and drops the databases of tests. These statements take names, and so can't have parameters."""

from uuid import uuid4

import asyncpg

from forkflow.errors import DatabaseError
from forkflow.store.server import Server

PREFIX = "forkflow_test_"


async def create_database(server: Server, template: str | None) -> str:
    """Returns its name. `template` is one that this returned before."""
    name = f"{PREFIX}{uuid4().hex}"
    await _execute(server, f"CREATE DATABASE {name} TEMPLATE {template or 'template0'} ENCODING 'UTF8'")
    return name


async def drop_database(server: Server, name: str) -> None:
    await _execute(server, f"DROP DATABASE {name} WITH (FORCE)")


async def _execute(server: Server, statement: str) -> None:
    connection = await server.connect()
    try:
        await connection.execute(statement)
    except asyncpg.PostgresError as error:
        raise DatabaseError(
            f"Tests need a role that may create and drop databases, and {server} said: {error}."
        ) from None
    finally:
        connection.terminate()
