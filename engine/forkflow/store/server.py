"""Finds the database, checks that it will do, and opens connections to it."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any
from urllib.parse import parse_qs, urlsplit

import anyio.to_thread
import asyncpg

from forkflow.errors import DatabaseError, DatabaseUnavailable
from forkflow.log import logger
from forkflow.store.statements import check_schema, statement

URL_VARIABLE = "FORKFLOW_DATABASE_URL"
_EXAMPLE = "postgresql://user:password@host:5432/database"
_CONNECT_SECONDS = 10

# Queue tables go from empty to a million rows between two runs of ANALYZE, so the engine's statements
# get plans that don't depend on statistics.
ENGINE_SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
    "idle_in_transaction_session_timeout": "60s",  # so that a frozen process can't hold locks for good
}
# A user's filter may match three rows or all of them, and is best planned afresh.
SEARCH_SETTINGS = {"enable_seqscan": "on", "enable_bitmapscan": "on", "plan_cache_mode": "force_custom_plan"}

# Failures that say nothing about the statement. It is safe to try again on a new connection.
TRANSIENT = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.ReadOnlySQLTransactionError,  # we reached a primary that has since been demoted
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.LockNotAvailableError,
    asyncpg.UniqueViolationError,  # another process made the same fork or write first; the next try sees it
    asyncpg.InternalClientError,
)


@dataclass(frozen=True)
class Server:
    url: str = field(repr=False)
    schema: str
    is_pooled: bool = True  # behind a pooler such as PgBouncer, a connection keeps no state
    settings: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def find(cls, url: str | None, schema: str) -> "Server":
        server = cls(await resolve_url(url), check_schema(schema))
        connection = await server.connect()
        try:
            (facts,) = await connection.fetch(statement("probe", schema).text, timeout=_CONNECT_SECONDS)
            is_pooled = facts["pid"] != connection.get_server_pid()
        except TRANSIENT as error:
            raise server.unavailable(error) from None
        finally:
            connection.terminate()
        if facts["server_version"] < 150000:
            raise DatabaseError(f"Forkflow needs PostgreSQL 15 or later, and {server} is older.")
        if facts["encoding"] != "UTF8":
            raise DatabaseError(f"{server} is encoded in {facts['encoding']}. Create one with ENCODING 'UTF8'.")
        # Durable means committed. A stricter level, such as remote_apply, is left alone.
        durability = {"synchronous_commit": "on"} if facts["synchronous_commit"] == "off" else {}
        return replace(server, is_pooled=is_pooled, settings=ENGINE_SETTINGS | durability)

    async def connect(self, *, for_user: bool = False) -> "asyncpg.Connection[Any]":
        """A connection for the user's own statements is planned as the server is configured."""
        settings = (
            {} if self.is_pooled or for_user else self.settings | {"default_transaction_isolation": "read committed"}
        )
        try:
            return await asyncpg.connect(
                # asyncpg would pass this option of libpq's on to the server.
                re.sub(r"(?<=[?&])connect_timeout=\d+&?", "", self.url).rstrip("?&"),
                timeout=_CONNECT_SECONDS,
                statement_cache_size=0 if self.is_pooled else 200,
                max_cached_statement_lifetime=0,
                server_settings={"application_name": "forkflow", **settings},
            )
        except TRANSIENT as error:
            raise self.unavailable(error) from None
        except asyncpg.PostgresError as error:
            raise DatabaseError(f"{self} refused the connection: {error}. Check the database URL.") from None
        except (ValueError, OverflowError, asyncpg.InterfaceError):
            # The parser's own message may quote the password.
            raise DatabaseError(
                f"The database URL isn't valid. It should look like {_EXAMPLE}, with any special "
                "characters in the password percent-encoded."
            ) from None

    def unavailable(self, error: BaseException) -> DatabaseUnavailable:
        cause = str(error) or "it didn't answer in time"
        return DatabaseUnavailable(f"Can't reach {self}: {cause}. Check that it is running, and the URL.")

    def __str__(self) -> str:
        """Says which database, and never the credentials."""
        parts = urlsplit(self.url)
        if "@" in parts.path + parts.query + parts.fragment:  # an unescaped password may be anywhere
            return "the database"
        host = parts.netloc.rpartition("@")[2] or parse_qs(parts.query).get("host", ["this machine"])[0]
        return f"the database {parts.path[1:]!r} on {host}"


async def resolve_url(url: str | None) -> str:
    """The URL given, else the environment's, else the local database's. A wrong one is never passed over."""
    source = "The database URL"
    if url is None:
        url, source = os.environ.get(URL_VARIABLE), URL_VARIABLE
    if url is None:
        from forkflow.local import LocalDatabase

        local = LocalDatabase()
        url = await anyio.to_thread.run_sync(local.start)
        _say_once(str(local.home))
    try:
        is_valid = isinstance(url, str) and urlsplit(url).scheme in ("postgres", "postgresql")
    except ValueError:
        is_valid = False
    if not is_valid:
        raise DatabaseError(f"{source} is {'not valid' if url else 'empty'}. It should look like {_EXAMPLE}.")
    return url


@cache
def _say_once(home: str) -> None:
    logger().warning(f"{URL_VARIABLE} isn't set, so using a local PostgreSQL", data=home)
