"""Users' connections from psycopg 3."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, get_args, get_origin

import psycopg
from psycopg import AsyncConnection, Connection, IsolationLevel
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row, tuple_row

from forkflow.store.drivers import Link, Send, as_lists, by_name, no_transaction, off_the_loop, watch_closing
from forkflow.store.drivers.threaded import ThreadedLink
from forkflow.store.server import Server


def join(connection: Connection[Any]) -> Send:
    require_transaction(connection)
    return off_the_loop(partial(_send, connection))


async def open_link(server: Server) -> Link:
    connect = await connector(server)
    return await ThreadedLink.open(lambda: _BlockingLink(connect(autocommit=True)))


def require_transaction(connection: Connection[Any] | AsyncConnection[Any]) -> None:
    if connection.autocommit and is_idle(connection):
        raise no_transaction("It is in autocommit mode, so call this inside `with connection.transaction()`.")


async def connector(server: Server) -> Callable[..., Connection[Any]]:
    """A blocking function that opens one connection."""
    arguments = await connect_arguments(server)

    def connect(**options: Any) -> Connection[Any]:
        with reaching(server):
            return Connection.connect(**arguments, **options)

    return connect


def is_idle(connection: Connection[Any] | AsyncConnection[Any]) -> bool:
    return connection.pgconn.transaction_status == TransactionStatus.IDLE


async def connect_arguments(server: Server) -> dict[str, Any]:
    # A pooler's next connection wouldn't know a statement that was prepared on this one.
    return {**await server.libpq_options()} | ({"prepare_threshold": None} if server.is_pooled else {})


@contextmanager
def reaching(server: Server) -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError as error:
        raise server.unavailable(error) from None


def _send(connection: Connection[Any], text: str, arguments: list[Any]) -> Sequence[Any]:
    with psycopg.RawCursor(connection, row_factory=tuple_row) as cursor:
        columns = cursor.execute(text.encode(), as_lists(arguments)).description
        return by_name((each.name for each in columns), cursor.fetchall()) if columns else []


class BaseLink:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.is_closed = watch_closing(connection)

    def is_intact(self) -> bool:
        return not self.is_idle()

    def has_escaped(self) -> bool:
        return self.is_idle()

    def is_idle(self) -> bool:
        return is_idle(self._connection)

    def _as_annotated(self, annotation: Any) -> Any:
        """Connection[DictRow] gives its rows as dicts."""
        has_dicts = any(dict in (row, get_origin(row)) for row in get_args(annotation))
        self._connection.row_factory = dict_row if has_dicts else tuple_row
        return self._connection


class _BlockingLink(BaseLink):
    @contextmanager
    def transaction(self, isolation: str) -> Iterator[None]:
        self._connection.set_isolation_level(IsolationLevel[isolation.upper()])
        with self._connection.transaction():
            yield

    def call(self, annotation: Any, function: Callable[[Any], Any]) -> Any:
        return function(self._as_annotated(annotation))

    def send(self, text: str, arguments: list[Any]) -> Sequence[Any]:
        return _send(self._connection, text, arguments)

    def fileno(self) -> int:
        return int(self._connection.fileno())

    def close(self) -> None:
        self._connection.close()
