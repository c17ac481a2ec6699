"""Which library a connection comes from, and which kind a transaction asks for. It imports none of them."""

import re
from collections.abc import Awaitable, Callable
from inspect import Parameter
from types import UnionType
from typing import Any, NamedTuple, TypeAlias, Union, get_args, get_origin

from forkflow.errors import DefinitionError
from forkflow.values.hints import function_hints, signature_of

# By package and name. Each has its module in store/drivers, and whether its calls are awaited.
_CLASSES = {
    ("asyncpg", "Connection"): ("asyncpg", True),
    ("asyncpg", "PoolConnectionProxy"): ("asyncpg", True),
    ("psycopg", "AsyncConnection"): ("psycopg_async", True),
    ("psycopg", "Connection"): ("psycopg", False),
    ("sqlalchemy", "AsyncSession"): ("sqlalchemy_async", True),
    ("sqlalchemy", "AsyncConnection"): ("sqlalchemy_async", True),
    ("sqlalchemy", "async_scoped_session"): ("sqlalchemy_async", True),
    ("sqlalchemy", "Session"): ("sqlalchemy", False),
    ("sqlalchemy", "Connection"): ("sqlalchemy", False),
    ("sqlalchemy", "scoped_session"): ("sqlalchemy", False),
    ("django", "BaseDatabaseWrapper"): ("django", False),
    ("django", "ConnectionProxy"): ("django", False),
}
_NOT_ASYNCPG = re.compile("Session|AsyncConnection|psycopg|sqlalchemy")
_CHOICES = (
    "An `async def` takes an asyncpg Connection, SQLAlchemy's AsyncSession or psycopg's AsyncConnection. "
    "A plain `def` takes SQLAlchemy's Session, psycopg's Connection or Django's BaseDatabaseWrapper."
)


class ConnectionKind(NamedTuple):
    driver: str
    is_async: bool
    annotation: Any = None  # such as a subclass of Session, or Connection[DictRow]


ASYNCPG = ConnectionKind("asyncpg", True)

# `await lend(function, *args)` runs a transaction's function, with its connection as the first argument.
Lend: TypeAlias = Callable[..., Awaitable[Any]]


def kind_of(annotation: Any) -> ConnectionKind | None:
    """None for a class that is no connection that we know."""
    if get_origin(annotation) in (Union, UnionType):
        return next(filter(None, map(kind_of, get_args(annotation))), None)
    for base in getattr(get_origin(annotation) or annotation, "__mro__", ()):
        if found := _CLASSES.get((base.__module__.partition(".")[0], base.__name__)):
            return ConnectionKind(*found, annotation)
    return None


def asked_for(name: str, function: Callable[..., Any], is_async: bool) -> ConnectionKind:
    """What the annotation of a transaction's first parameter names. The default is asyncpg."""
    first = next(iter(signature_of(function).parameters.values()), None)
    kind = first and (_annotated(name, function, first) or ASYNCPG)
    if not kind or kind.is_async != is_async:
        raise DefinitionError(f"Transaction {name!r} must take a connection first, annotated to suit it. {_CHOICES}")
    return kind


def _annotated(name: str, function: Callable[..., Any], first: Parameter) -> ConnectionKind | None:
    try:
        return kind_of(function_hints(function, {"first": first.annotation})["first"])
    except (NameError, AttributeError, TypeError, SyntaxError) as error:
        if not _NOT_ASYNCPG.search(str(first.annotation)):  # asyncpg.Connection[Record] exists only for type checkers
            return None
        raise DefinitionError(
            f"The annotation of {first.name!r} in transaction {name!r} doesn't resolve: {error}. "
            "It chooses the kind of connection, so import that name at the top of the module."
        ) from None
