"""A database for each test, cloned from a migrated one. No other database is ever changed."""

import asyncio
import os
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import forkflow
from forkflow.local import temporary_database
from forkflow.store.dialer import Dialer
from forkflow.store.scratch import create_database, drop_database
from forkflow.store.server import Server
from forkflow.store.statements import DEFAULT_SCHEMA
from forkflow.store.url import Url

T = TypeVar("T")

SERVER_VARIABLE = "FORKFLOW_TEST_DATABASE_URL"


@contextmanager
def server_for_tests() -> Iterator[str]:
    """The URL of the server that FORKFLOW_TEST_DATABASE_URL names, or else of a private one that is then deleted."""
    if url := os.environ.get(SERVER_VARIABLE):
        yield url
    else:
        with temporary_database(settings={"max_connections": "200", "fsync": "off"}) as database:
            yield database.url


@contextmanager
def new_database(server_url: str, template: str | None = None) -> Iterator[str]:
    """The name of a new database, empty or a copy of `template`, that is dropped afterwards."""
    server = Server(Dialer(Url.parse(server_url, SERVER_VARIABLE)), DEFAULT_SCHEMA)
    name = _run(create_database(server, template))
    try:
        yield name
    finally:
        _run(drop_database(server, name))


@contextmanager
def migrated_template(server_url: str) -> Iterator[str]:
    with new_database(server_url) as name:
        _run(forkflow.migrate(with_database(server_url, name)))
        yield name


def with_database(url: str, name: str) -> str:
    parts = urlsplit(url)
    # A database that the query names would win over the path's.
    query = "&".join(pair for pair in parts.query.split("&") if not pair.startswith(("dbname=", "database=")))
    return f"{parts.scheme}://{parts.netloc}/{name}" + (f"?{query}" if query else "")


def _run(work: Coroutine[Any, Any, T]) -> T:
    # Unlike asyncio.run, this leaves the thread's current loop as it is.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(work)
