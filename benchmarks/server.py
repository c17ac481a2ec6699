"""The throwaway PostgreSQL that every engine shares, reached over loopback TCP."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from benchmarks import database
from forkflow.local import temporary_database

HOST = "127.0.0.1"
SETTINGS = {"shared_buffers": "1GB", "fsync": "on", "synchronous_commit": "on"}


@dataclass(frozen=True)
class Server:
    user: str
    port: int

    @contextmanager
    def fresh_database(self) -> Iterator[str]:
        self._query("CREATE DATABASE trial")
        try:
            yield self._url("trial")
        finally:
            # Dropping also forces a checkpoint, so no trial pays for the writes of the one before.
            self._query("DROP DATABASE trial WITH (FORCE)")

    def settings_in_effect(self) -> dict[str, str]:
        return {name: self._query(f"SHOW {name}")[0][0] for name in ("server_version", *SETTINGS)}

    def _url(self, name: str) -> str:
        return f"postgresql://{self.user}@{HOST}:{self.port}/{name}?sslmode=disable"

    def _query(self, query: str) -> list[Any]:
        return asyncio.run(database.fetch(self._url("postgres"), query))


@contextmanager
def temporary_server() -> Iterator[Server]:
    port = _free_port()
    with temporary_database(settings=SETTINGS | {"listen_addresses": HOST, "port": str(port)}) as local:
        yield Server(urlsplit(local.url).username or "", port)


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])
