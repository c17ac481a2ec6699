"""Opens a connection to the first of a URL's hosts that will do."""

import asyncio
import random
import socket
import ssl
from contextlib import suppress
from ipaddress import ip_address
from time import monotonic
from typing import Any
from urllib.parse import quote, urlencode

import asyncpg

from forkflow.errors import DatabaseError, DatabaseUnavailable
from forkflow.store.authentication import is_restricted
from forkflow.store.password import Password, PasswordSource
from forkflow.store.route import Route, untrusted
from forkflow.store.statements import DEFAULT_SCHEMA, statement
from forkflow.store.tls import REQUIRING_MODES, tls_context
from forkflow.store.url import ServerHost, Url, invalid_url

# Failures that say nothing about the statement. It is safe to try again on a new connection.
TRANSIENT = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
    asyncpg.DatabaseDroppedError,
    asyncpg.IdleSessionTimeoutError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.ReadOnlySQLTransactionError,  # we reached a primary that has since been demoted
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.LockNotAvailableError,
    asyncpg.UniqueViolationError,  # another process made the same fork or write first; the next try sees it
    asyncpg.InvalidCachedStatementError,  # a newer Forkflow has migrated the schema
    asyncpg.InternalClientError,
)
_FOR_DRIVER = ("user", "dbname", "passfile", "krbsrvname", "gsslib", "sslcert", "sslkey", "sslpassword")


class Dialer:
    def __init__(self, url: Url, password: Password = None) -> None:
        self.url = url
        self._password = PasswordSource(url, password)
        self._failed_at: dict[ServerHost, float] = {}

    async def connect(
        self, settings: dict[str, str], seconds: float | None, **arguments: Any
    ) -> "asyncpg.Connection[Any]":
        """Each address gets the URL's connect_timeout, or `seconds` if that is less. `arguments` are asyncpg's."""
        options = self.url.options
        timeout = min(int(options["connect_timeout"]), seconds or float("inf"))
        named = {name: options[name] for name in ("application_name", "options") if name in options}
        arguments |= {
            "server_settings": named | self.url.settings | settings,
            "password": await self._password.get(),
            "timeout": timeout,
        }
        wanted, causes = options["target_session_attrs"], dict[ServerHost, str]()
        for role in ("standby", "any") if wanted == "prefer-standby" else (wanted,):
            for host in self._in_order(list(self.url.hosts)):
                try:
                    async with asyncio.timeout(timeout):  # Python 3.11's wait_for can swallow a cancellation
                        addresses = await _addresses(host)
                except (OSError, UnicodeError) as error:
                    addresses, causes[host] = [], cause_of(error)
                for address in self._in_order(addresses):
                    try:
                        return await self._connect_to(address, target_session_attrs=role, **arguments)
                    except asyncpg.TargetServerAttributeNotMatched:
                        causes[host] = f"it isn't {role}, as target_session_attrs asks"
                    except TRANSIENT as error:
                        causes[host] = cause_of(error)
                    self._failed_at[address] = monotonic()
                self._failed_at[host] = monotonic()
        each = [f"{cause} ({host})" for host, cause in causes.items()] if len(causes) > 1 else causes.values()
        raise self.unavailable("; ".join(each))

    async def libpq_options(self) -> dict[str, str]:
        """The keywords that give a libpq driver, such as psycopg, the same connection. Ask anew for each."""
        hosts = self._in_order(list(self.url.hosts))
        settings = [f"-c {_escaped(f'{name}={value}')}" for name, value in self.url.settings.items()]
        options = self.url.options | {
            "host": ",".join(host.name for host in hosts),
            "hostaddr": ",".join(host.address for host in hosts),
            "port": ",".join(str(host.port) for host in hosts),
            "password": await self._password.get() or "",
            "options": " ".join([self.url.options.get("options", ""), *settings]).strip(),
        }
        return {name: value for name, value in options.items() if value.strip(",") or (value and name == "password")}

    def unavailable(self, cause: str) -> DatabaseUnavailable:
        return DatabaseUnavailable(f"Can't reach {self.url}: {cause}. Check that it is running, and the URL.")

    def _in_order(self, hosts: list[ServerHost]) -> list[ServerHost]:
        """Those that have failed come last, so that only one connection waits for a host that has vanished."""
        if self.url.options.get("load_balance_hosts") == "random":
            random.shuffle(hosts)
        return sorted(hosts, key=lambda host: self._failed_at.get(host, 0))

    async def _connect_to(self, host: ServerHost, **arguments: Any) -> "asyncpg.Connection[Any]":
        try:
            return await self._open(host, **arguments)
        except ssl.SSLCertVerificationError as error:
            raise DatabaseError(f"Can't use {self.url}: {untrusted(error)}.") from None
        except TRANSIENT:
            raise
        except asyncpg.PostgresError as error:
            # While a password is being changed, the function and the server may disagree for a moment.
            may_pass = self._password.rotates and isinstance(error, asyncpg.InvalidAuthorizationSpecificationError)
            raise (DatabaseUnavailable if may_pass else DatabaseError)(
                f"{self.url} refused the connection: {error.args[0]}. Check the database URL."
            ) from None
        except (DatabaseError, asyncpg.ClientConfigurationError) as error:
            raise DatabaseError(f"Can't use {self.url}: {error.args[0]}.") from None
        except asyncpg.InterfaceError as error:
            raise DatabaseError(f"Can't log in to {self.url}: {error.args[0]}.") from None
        except (ValueError, OverflowError, IndexError):
            raise invalid_url() from None  # the parser's own message may quote the password

    async def _open(self, host: ServerHost, **arguments: Any) -> "asyncpg.Connection[Any]":
        options = self.url.options
        is_socket = host.name.startswith("/")
        mode: Any = "disable" if is_socket else options["sslmode"]
        tls = None if mode == "disable" else tls_context(options)
        route: Any = Route(host.address, options, tls, arguments["password"])
        query = urlencode({name: options[name] for name in _FOR_DRIVER if name in options}, quote_via=quote)
        try:
            connection: asyncpg.Connection[Any] = await asyncpg.connect(
                f"postgresql://?{query}",
                host=host.name or host.address or None,
                port=host.port,
                ssl=tls if mode in REQUIRING_MODES else mode,
                direct_tls=not is_socket and options.get("sslnegotiation") == "direct",
                loop=route,
                **arguments,
            )
        except Exception:
            if route.guard and route.guard.refusal:
                raise route.guard.refusal from None
            raise
        try:
            if is_restricted(options) and not (route.guard and route.guard.has_admitted):
                raise DatabaseError("it let us in unchecked, which require_auth or channel_binding forbids")
            if options.get("sslcertmode") == "require" and not await connection.fetchval(
                statement("has_client_certificate", DEFAULT_SCHEMA).text, timeout=arguments["timeout"]
            ):
                raise DatabaseError("it took no client certificate, which sslcertmode=require asks for")
        except BaseException:
            connection.terminate()
            raise
        return connection


def cause_of(error: BaseException) -> str:
    # Only the message: PostgreSQL's details can quote users' values.
    return str(error.args[0] if isinstance(error, asyncpg.PostgresError) else str(error) or "it didn't answer in time")


async def _addresses(host: ServerHost) -> list[ServerHost]:
    if host.address or not host.name or host.name.startswith("/"):
        return [host]
    with suppress(ValueError):  # a look-up takes a thread, and steps may be holding them all
        return [host._replace(address=str(ip_address(host.name)))]
    found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    return [host._replace(address=str(address[0])) for *_, address in found]


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace(" ", "\\ ")
