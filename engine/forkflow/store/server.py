"""Finds the database, checks that it will do, and opens connections to it."""

import os
import ssl
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import anyio.to_thread
import asyncpg

from forkflow.errors import DatabaseError, DatabaseUnavailable
from forkflow.log import logger
from forkflow.store.statements import check_schema, statement
from forkflow.store.url import CONNECT_SECONDS, Url, invalid_url

URL_VARIABLE = "FORKFLOW_DATABASE_URL"

# Queue tables go from empty to a million rows between two runs of ANALYZE, so the engine's statements
# get plans that don't depend on statistics.
ENGINE_SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit_above_cost": "-1",  # asyncpg would make jit=off outlast the transaction, on a pooler's shared connection
    "plan_cache_mode": "force_generic_plan",
    "idle_in_transaction_session_timeout": "60s",  # so that a frozen process can't hold locks for good
}
# A user's filter may match three rows or all of them, and is best planned afresh.
SEARCH_SETTINGS = {"enable_seqscan": "on", "enable_bitmapscan": "on", "plan_cache_mode": "force_custom_plan"}
# So that the server frees the locks of a process whose host has vanished.
_KEEPALIVE_SETTINGS = {"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10", "tcp_keepalives_count": "3"}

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
    asyncpg.InvalidCachedStatementError,  # a newer Forkflow has migrated the schema
    asyncpg.InternalClientError,
)


@dataclass(frozen=True)
class Server:
    url: Url
    schema: str
    is_pooled: bool = True  # behind a pooler such as PgBouncer, a connection keeps no state
    settings: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def find(cls, url: str | None, schema: str) -> "Server":
        server = cls(Url.parse(await resolve_url(url)), check_schema(schema))
        connection = await server.connect()
        try:
            (facts,) = await connection.fetch(statement("probe", schema).text, timeout=CONNECT_SECONDS)
            is_pooled = facts["pid"] != connection.get_server_pid()
        except TRANSIENT as error:
            raise server.unavailable(error) from None
        finally:
            connection.terminate()
        if facts["server_version"] < 150000:
            raise DatabaseError(f"Forkflow needs PostgreSQL 15 or later, and {server} is older.")
        if facts["encoding"] != "UTF8":
            raise DatabaseError(f"{server} is encoded in {facts['encoding']}. Create one with ENCODING 'UTF8'.")
        settings = dict(ENGINE_SETTINGS)
        if facts["synchronous_commit"] == "off":  # Durable means committed. A stricter level is left alone.
            settings["synchronous_commit"] = "on"
        if not facts["is_windows"]:  # Otherwise a statement that we gave up on keeps its connection and its locks.
            settings["client_connection_check_interval"] = "1s"
        return replace(server, is_pooled=is_pooled, settings=settings)

    async def connect(self, *, for_user: bool = False) -> "asyncpg.Connection[Any]":
        """A connection for the user's own statements is planned as the server is configured."""
        engine_settings = {} if for_user else self.settings | {"default_transaction_isolation": "read committed"}
        try:
            connection: asyncpg.Connection[Any] = await asyncpg.connect(
                **self.url.arguments(),
                statement_cache_size=0 if self.is_pooled else 200,
                max_cached_statement_lifetime=0,
                server_settings={} if self.is_pooled else _KEEPALIVE_SETTINGS | engine_settings,
            )
            self.url.keep_alive(connection._transport.get_extra_info("socket"))  # type: ignore[attr-defined]
        except ssl.SSLCertVerificationError as error:
            raise DatabaseError(
                f"The certificate of {self} isn't trusted: {error.verify_message}. Check the host and sslrootcert."
            ) from None
        except TRANSIENT as error:
            raise self.unavailable(error) from None
        except asyncpg.PostgresError as error:
            raise DatabaseError(f"{self} refused the connection: {error.args[0]}. Check the database URL.") from None
        except asyncpg.ClientConfigurationError as error:
            raise DatabaseError(f"The URL of {self} can't be used: {error.args[0]}.") from None
        except (ValueError, OverflowError, IndexError, asyncpg.InterfaceError):
            raise invalid_url() from None  # the parser's own message may quote the password
        return connection

    def unavailable(self, error: BaseException) -> DatabaseUnavailable:
        # Only the message: PostgreSQL's details can quote users' values.
        cause = error.args[0] if isinstance(error, asyncpg.PostgresError) else str(error) or "it didn't answer in time"
        return DatabaseUnavailable(f"Can't reach {self}: {cause}. Check that it is running, and the URL.")

    def __str__(self) -> str:
        return str(self.url)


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
    Url.parse(url, source)
    return url


@cache
def _say_once(home: str) -> None:
    logger().warning(f"{URL_VARIABLE} isn't set, so using a local PostgreSQL", data=home)
