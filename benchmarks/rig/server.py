"""The throwaway PostgreSQL that every engine shares, reached over loopback TCP."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit
from uuid import uuid4

from benchmarks.rig import database
from forkflow.local import temporary_database

HOST = "127.0.0.1"
SETTINGS = {"shared_buffers": "1GB", "fsync": "on", "synchronous_commit": "on"}
STATEMENT_SETTINGS = {"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track_planning": "on"}


@dataclass(frozen=True)
class Server:
    user: str
    port: int

    @asynccontextmanager
    async def fresh_database(self) -> AsyncIterator[str]:
        name = f"trial_{uuid4().hex}"
        await database.fetch(self.url(), f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            # Dropping also forces a checkpoint, so no trial pays for the writes of the one before.
            await database.fetch(self.url(), f"DROP DATABASE {name} WITH (FORCE)")

    async def settings_in_effect(self) -> dict[str, str]:
        async with database.connect(self.url()) as sql:
            return {name: await sql.fetchval(f"SHOW {name}") for name in ("server_version", *SETTINGS)}

    def url(self, name: str = "postgres") -> str:
        return f"postgresql://{self.user}@{HOST}:{self.port}/{name}?sslmode=disable"


@contextmanager
def temporary_server(*, statements: bool) -> Iterator[Server]:
    port = free_port()
    settings = SETTINGS | {"listen_addresses": HOST, "port": str(port)} | (STATEMENT_SETTINGS if statements else {})
    with temporary_database(settings=settings) as local:
        server = Server(urlsplit(local.url).username or "", port)
        if statements:
            asyncio.run(database.fetch(server.url("template1"), "CREATE EXTENSION pg_stat_statements"))
        yield server


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])
