"""Finds the database, checks that it will do, and opens connections to it."""

import os
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import anyio.to_thread
import asyncpg

from forkflow.errors import DatabaseError, DatabaseUnavailable
from forkflow.log import logger
from forkflow.store.dialer import TRANSIENT, Dialer, cause_of
from forkflow.store.password import Password
from forkflow.store.statements import check_schema, statement
from forkflow.store.url import CONNECT_SECONDS, Url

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
_SESSION_SETTINGS = {
    # So that the server frees the locks of a process whose host has vanished.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "idle_session_timeout": "0",  # the connection that listens for hints is always idle
}
# Forkflow keeps time itself. The server's limits are meant for other statements, and would fail each try alike.
_NO_TIMEOUTS = {"statement_timeout": "0", "lock_timeout": "0"}
_CONNECTION_CHECK = "client_connection_check_interval"
WAIT_FOR_STANDBY = "SyncRepWaitForLSN"  # the function of the server that warns of a commit that wasn't replicated


@dataclass(frozen=True)
class Server:
    dialer: Dialer
    schema: str
    is_pooled: bool = True  # behind a pooler such as PgBouncer, a connection keeps no state
    is_read_only: bool = False  # when it was found, as a standby is
    settings: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def find(cls, url: str | None, schema: str, password: Password = None) -> "Server":
        server = cls(Dialer(Url.parse(await resolve_url(url)), password), check_schema(schema))
        connection = await server.connect()
        try:
            (facts,) = await connection.fetch(statement("probe", schema).text, timeout=CONNECT_SECONDS)
            is_pooled = facts["pid"] != connection.get_server_pid()
        except (*TRANSIENT, asyncpg.QueryCanceledError) as error:
            raise server.unavailable(error) from None
        finally:
            connection.terminate()
        if facts["server_version"] < 150000:
            raise DatabaseError(f"Forkflow needs PostgreSQL 15 or later, and {server} is older.")
        if facts["encoding"] != "UTF8":
            raise DatabaseError(f"{server} is encoded in {facts['encoding']}. Create one with ENCODING 'UTF8'.")
        settings = ENGINE_SETTINGS | _NO_TIMEOUTS
        if facts["server_version"] >= 170000:
            settings["transaction_timeout"] = "0"
        if facts["synchronous_commit"] == "off":  # Durable means committed. A stricter level is left alone.
            settings["synchronous_commit"] = "on"
        if facts["client_min_messages"] == "error":  # Only a warning says that a commit wasn't replicated.
            settings["client_min_messages"] = "warning"
        if not facts["is_windows"]:  # Otherwise a statement that we gave up on keeps its connection and its locks.
            settings[_CONNECTION_CHECK] = "1s"
        return replace(server, is_pooled=is_pooled, is_read_only=facts["is_read_only"], settings=settings)

    async def connect(self, *, for_user: bool = False, seconds: float | None = None) -> "asyncpg.Connection[Any]":
        """A connection for the user's own statements is planned and timed as the server is configured.

        `seconds` shortens the time that each host gets.
        """
        engine_settings = {} if for_user else self.settings | {"default_transaction_isolation": "read committed"}
        connection = await self.dialer.connect(
            {} if self.is_pooled else _SESSION_SETTINGS | engine_settings,
            seconds,
            statement_cache_size=0 if self.is_pooled else 200,
            max_cached_statement_lifetime=0,
        )
        connection.add_log_listener(_drop_if_unreplicated)
        return connection

    async def libpq_options(self) -> dict[str, str]:
        """For a user's connection through psycopg. Ask anew for each."""
        options = await self.dialer.libpq_options()
        if self.is_pooled:
            return options
        # With the check, a statement that a thread was left waiting for ends once we cut its connection.
        settings = _SESSION_SETTINGS | {
            name: value for name, value in self.settings.items() if name == _CONNECTION_CHECK
        }
        given = [f"-c {name}={value}" for name, value in settings.items()]
        return options | {"options": " ".join([options.get("options", ""), *given])}

    def unavailable(self, error: BaseException) -> DatabaseUnavailable:
        return self.dialer.unavailable(cause_of(error))

    def __str__(self) -> str:
        return str(self.dialer.url)


def _drop_if_unreplicated(connection: Any, message: Any) -> None:
    """PostgreSQL calls a commit a success even if its wait for a standby was cancelled. We call its reply lost."""
    if message.server_source_function == WAIT_FOR_STANDBY:
        connection.terminate()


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
