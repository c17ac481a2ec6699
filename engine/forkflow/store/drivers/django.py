"""Django's connections, which belong to threads and are opened from Django's own settings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db.transaction import atomic

from forkflow.errors import DatabaseUnavailable, InvalidArgument
from forkflow.log import logger
from forkflow.store.drivers import (
    LazyBegin,
    Link,
    Send,
    by_name,
    in_percent_style,
    no_transaction,
    off_the_loop,
    watch_closing,
)
from forkflow.store.drivers.threaded import ThreadedLink
from forkflow.store.errands import blocked_caller
from forkflow.store.server import Server

_IDLE = 0  # libpq's status of a transaction, in psycopg and psycopg2 alike


def join(connection: Any) -> Send:
    if not blocked_caller.get():
        raise InvalidArgument(
            "Django's transactions belong to a thread, so the async client can't join one. "
            "Use `forkflow.connect_sync()`, in a function that isn't async."
        )
    return off_the_loop(partial(_send_for_caller, connection))


async def open_link(server: Server) -> Link:
    return await ThreadedLink.open(_BlockingLink)


def _send_for_caller(connection: Any, text: str, arguments: list[Any]) -> Sequence[Any]:
    _check_vendor(connection)
    if connection.get_autocommit():
        raise no_transaction("Call it inside `transaction.atomic()`, or set ATOMIC_REQUESTS.")
    return _send(connection, text, arguments)


def _send(connection: Any, text: str, arguments: list[Any]) -> Sequence[Any]:
    with connection.cursor() as cursor:
        cursor.execute(*in_percent_style(text, arguments))
        columns = cursor.description
        return by_name((each.name for each in columns), cursor.fetchall()) if columns else []


def _check_vendor(connection: Any) -> None:
    if connection.vendor != "postgresql":
        raise InvalidArgument(
            f"Django's database {connection.alias!r} is {connection.display_name}. "
            "It must be the PostgreSQL database that holds Forkflow's schema."
        )


class _BlockingLink:
    """The default connection of its thread, which is the one that the ORM uses there."""

    def __init__(self) -> None:
        self._connection = connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS].copy()
        self._connection.settings_dict["OPTIONS"].pop("pool", None)  # we keep it, which would starve Django's pool
        _check_vendor(self._connection)
        try:
            self._connection.ensure_connection()
        except OperationalError as error:
            raise DatabaseUnavailable(f"Django can't reach its database: {error}") from None
        self._driver = self._connection.connection
        self._is_closed, self._begin = watch_closing(self._driver), LazyBegin(self.is_idle)

    @contextmanager
    def transaction(self, isolation: str) -> Iterator[None]:
        committed: list[bool] = []
        self._begin.reset()
        try:
            with atomic(durable=True):
                self._connection.on_commit(lambda: committed.append(True))
                with self._connection.execute_wrapper(self._checked):
                    if isolation != "read_committed":  # Django's default
                        self.send(f"SET TRANSACTION ISOLATION LEVEL {isolation.replace('_', ' ')}", [])
                    yield
        except Exception:
            if not committed:
                raise
            logger().exception("An on_commit function failed, after its transaction had committed")

    def call(self, annotation: Any, function: Callable[[Any], Any]) -> Any:
        return function(self._connection)

    def send(self, text: str, arguments: list[Any]) -> Sequence[Any]:
        return _send(self._connection, text, arguments)

    def is_closed(self) -> bool:
        return self._is_closed() or self._connection.connection is not self._driver

    def is_intact(self) -> bool:
        return not (self._connection.needs_rollback or self._begin.has_ended())

    def has_escaped(self) -> bool:
        return self._begin.has_ended()

    def is_idle(self) -> bool:
        return bool(self._driver.info.transaction_status == _IDLE)

    def fileno(self) -> int:
        return int(self._driver.fileno())

    def close(self) -> None:
        connections.close_all()

    def _checked(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self._begin.before_statement()
        return execute(*arguments)
