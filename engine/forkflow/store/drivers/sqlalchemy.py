"""Users' sessions and connections from SQLAlchemy. Those that we open run on psycopg."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, NullPool, event
from sqlalchemy.exc import DBAPIError, UnboundExecutionError
from sqlalchemy.orm import Session, scoped_session

from forkflow.errors import ForkflowError, InvalidArgument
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

_DRIVERS = ("asyncpg", "psycopg", "psycopg2")
# The session's commit() only flushes, since the transaction is ours.
SESSION_OPTIONS: dict[str, Any] = {"join_transaction_mode": "rollback_only", "expire_on_commit": False}


def join(given: Any) -> Send:
    if isinstance(given, scoped_session) and not blocked_caller.get():
        given = given()  # it stands for the session of the caller's thread
    return off_the_loop(partial(send_for_caller, given))


async def open_link(server: Server) -> Link:
    from forkflow.store.drivers.psycopg import connector

    try:
        return await ThreadedLink.open(partial(_BlockingLink, await connector(server)))
    except DBAPIError as error:
        raise server.unavailable(error.orig or error) from None


def send_for_caller(given: Any, text: str, arguments: list[Any]) -> Sequence[Any]:
    try:
        connection: Connection = given if isinstance(given, Connection) else given.connection()
    except UnboundExecutionError:
        raise InvalidArgument(
            "This session has no engine, or several. Pass its connection to Forkflow's database, "
            "from `session.connection(bind_arguments=...)`."
        ) from None
    if (dialect := connection.dialect).driver not in _DRIVERS:
        raise InvalidArgument(
            f"connection= needs PostgreSQL through {', '.join(_DRIVERS)}, and not {dialect.name}+{dialect.driver}."
        )
    if connection.connection.autocommit:
        raise no_transaction("Its isolation level is AUTOCOMMIT, so use another, or leave connection= out.")
    return send_on(connection, text, arguments)


def send_on(connection: Connection, text: str, arguments: list[Any]) -> Sequence[Any]:
    if connection.dialect.driver == "asyncpg":
        result = connection.exec_driver_sql(text, tuple(arguments))
    else:
        result = connection.exec_driver_sql(*in_percent_style(text, arguments))
    return by_name(result.keys(), result.all()) if result.returns_rows else []


def one_time_creator(connection: Any) -> Callable[[], Any]:
    """An engine's creator. A second connection would write outside the transaction."""
    unused = [connection]

    def create() -> Any:
        if not unused:
            raise ForkflowError("A transaction has one connection. Use the session that it is given, not its engine.")
        return unused.pop()

    return create


class Guarded:
    """One connection, on which only we commit."""

    def __init__(self, connection: Connection, is_idle: Callable[[], bool]) -> None:
        self._connection, self.is_idle = connection, is_idle
        self._transaction: sqlalchemy.RootTransaction | None = None
        self._isolation = ""
        self._begin, self._may_commit = LazyBegin(is_idle), False
        event.listen(connection, "before_cursor_execute", self._begin.before_statement)
        event.listen(connection, "commit", self._refuse_commit)

    @contextmanager
    def transaction(self, isolation: str) -> Iterator[None]:
        if isolation != self._isolation:  # the driver puts it in its BEGIN, so this sends nothing
            level: Any = isolation.replace("_", " ").upper()
            self._connection.dialect.set_isolation_level(self._connection.connection.dbapi_connection, level)  # type: ignore[arg-type]
            self._isolation = isolation
        self._begin.reset()
        self._may_commit = False
        with self._connection.begin() as self._transaction:  # which refuses statements once it has ended
            yield
            self._may_commit = True

    def is_intact(self) -> bool:
        return bool(self._transaction and self._transaction.is_active and not self._begin.has_ended())

    def has_escaped(self) -> bool:
        return bool(self._transaction and self._transaction.is_active and self._begin.has_ended())

    def close(self) -> None:
        if not self._connection.closed:
            self._connection.invalidate()
            self._connection.close()

    def _refuse_commit(self, _: Connection) -> None:
        if not self._may_commit:
            raise ForkflowError("A transaction can't commit its own connection. Leave that to Forkflow.")


class _BlockingLink(Guarded):
    def __init__(self, connect: Callable[[], Any]) -> None:
        from forkflow.store.drivers.psycopg import is_idle

        self._driver = connect()
        self.is_closed = watch_closing(self._driver)
        engine = sqlalchemy.create_engine(
            "postgresql+psycopg://", creator=one_time_creator(self._driver), poolclass=NullPool
        )
        super().__init__(engine.connect(), partial(is_idle, self._driver))

    def call(self, annotation: Any, function: Callable[[Any], Any]) -> Any:
        if annotation is Connection:
            return function(self._connection)
        cls = annotation if issubclass(annotation, Session) else Session
        with cls(bind=self._connection, **SESSION_OPTIONS) as session:
            result = function(session)
            session.commit()
        return result

    def send(self, text: str, arguments: list[Any]) -> Sequence[Any]:
        return send_on(self._connection, text, arguments)

    def fileno(self) -> int:
        return int(self._driver.fileno())
