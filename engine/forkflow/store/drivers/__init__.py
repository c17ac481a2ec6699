"""A module for each library whose connections users lend us or ask us for. Each is imported when first needed."""

import os
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any, Protocol, TypeAlias, cast

import anyio.to_thread

from forkflow.errors import ForkflowError, InvalidArgument
from forkflow.store.errands import blocked_caller
from forkflow.store.server import WAIT_FOR_STANDBY, Server

# Each runs a statement whose parameters are $1, $2 and so on. A row is read by a column's name, or as row[0].
Send: TypeAlias = Callable[[str, list[Any]], Awaitable[Sequence[Any]]]
BlockingSend: TypeAlias = Callable[[str, list[Any]], Sequence[Any]]


class Link(Protocol):
    """A worker's connection, on which it runs users' transactions one after another."""

    is_wanted: bool  # another transaction is waiting for it, so its BEGIN may go with this one's COMMIT

    def transaction(self, isolation: str) -> AbstractAsyncContextManager[object]: ...

    def call(self, annotation: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Run the user's function, and give it what the annotation of its first parameter names."""

    def send(self, text: str, arguments: list[Any]) -> Awaitable[Sequence[Any]]: ...

    def is_closed(self) -> bool: ...

    def is_intact(self) -> bool:
        """Whether the transaction that we began is still open."""

    def has_escaped(self) -> bool:
        """Whether a statement of the user's has ended it, which may have been a COMMIT."""

    def is_idle(self) -> bool:
        """Whether the server has no transaction open, so that the next may begin."""

    def drop(self) -> None:
        """Close at once, also under a statement that is waiting."""


class Driver(Protocol):
    def join(self, connection: Any) -> Send:
        """Sends on a caller's connection, and refuses if the statement would commit by itself."""

    async def open_link(self, server: Server) -> Link:
        """Raises DatabaseError if the server can't be reached."""


class Cutter:
    """Breaks a libpq connection under whoever is using it, which closing it wouldn't do safely."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=os.dup(descriptor))  # libpq may close its own at any time

    def cut(self) -> None:
        with suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)


class LazyBegin:
    """Some drivers send BEGIN with the first statement, and would again after the user's own ROLLBACK or COMMIT."""

    def __init__(self, is_idle: Callable[[], bool]) -> None:
        self._is_idle = is_idle
        self._has_begun = False

    def reset(self) -> None:
        self._has_begun = False

    def has_ended(self) -> bool:
        return self._has_begun and self._is_idle()

    def before_statement(self, *_: object) -> None:
        if self.has_ended():
            raise ForkflowError("A transaction went on after it ended its own transaction. Leave that to Forkflow.")
        self._has_begun = True


def watch_closing(connection: Any) -> Callable[[], bool]:
    """Says whether a psycopg connection is closed. As with asyncpg, it counts as that after an unreplicated commit."""
    sources: set[str] = set()  # of the server's notices
    if hasattr(connection, "add_notice_handler"):  # psycopg2, which Django may use, has none
        connection.add_notice_handler(lambda notice: sources.add(notice.source_function))
    return lambda: bool(connection.closed) or WAIT_FOR_STANDBY in sources


@cache
def driver(name: str) -> Driver:
    return cast(Driver, import_module(f"{__name__}.{name}"))


def no_transaction(advice: str) -> InvalidArgument:
    return InvalidArgument(
        f"connection= has no open transaction, so this call would commit at once and outlast a rollback. {advice}"
    )


def off_the_loop(send: BlockingSend) -> Send:
    """A blocking connection is used in the thread that called the blocking client, or else in any thread."""
    run = caller.run if (caller := blocked_caller.get()) else anyio.to_thread.run_sync
    return lambda text, arguments: run(partial(send, text, arguments))


def driver_error(error: BaseException) -> BaseException:
    """SQLAlchemy and Django wrap the errors of the driver beneath them."""
    while error.__cause__ and type(error).__module__.startswith(("sqlalchemy.", "django.")):
        error = error.__cause__
    return error


def sqlstate(error: BaseException) -> str:
    error = driver_error(error)
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""


def as_lists(arguments: list[Any]) -> list[Any]:
    """psycopg takes a tuple for a row, and only a list for an array."""
    return [list(each) if isinstance(each, tuple) else each for each in arguments]


def in_percent_style(text: str, arguments: list[Any]) -> tuple[str, dict[str, Any]]:
    return _with_percents(text), {f"p{number}": each for number, each in enumerate(as_lists(arguments), 1)}


@lru_cache(maxsize=256)
def _with_percents(text: str) -> str:
    return re.sub(r"\$(\d+)", r"%(p\1)s", text.replace("%", "%%"))


def by_name(names: Iterable[str], rows: Iterable[Sequence[Any]]) -> list[dict[str | int, Any]]:
    columns = list(names)
    return [{0: row[0], **dict(zip(columns, row, strict=True))} for row in rows]
