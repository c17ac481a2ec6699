"""The way to one address of a host, for the options of libpq that act on the socket."""

import asyncio
import pwd
import socket
import ssl
import struct
import sys
from collections.abc import Callable, Mapping
from typing import Any

from asyncpg.protocol import Protocol

from forkflow.errors import DatabaseError
from forkflow.store.authentication import Guard, is_restricted

_SOCKET_OPTIONS = {
    "keepalives": "SO_KEEPALIVE",
    "keepalives_idle": "TCP_KEEPALIVE" if sys.platform == "darwin" else "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


class Route:
    """asyncpg takes this as its `loop`, and so opens its socket through it. It has no other hook for that."""

    def __init__(
        self, address: str, options: Mapping[str, str], tls: ssl.SSLContext | None, password: str | None
    ) -> None:
        self.guard: Guard | None = None
        self._loop = asyncio.get_running_loop()
        self._address, self._options, self._tls, self._password = address, options, tls, password

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def create_connection(self, factory: Callable[[], Any], host: str, port: int, ssl: Any = None) -> Any:
        direct: Any = {"ssl": self._tls, "server_hostname": self._server_name(host)} if ssl else {}
        transport, _ = await self._loop.create_connection(asyncio.Protocol, self._address or host, port, **direct)
        connected = transport.get_extra_info("socket")
        for name, option in _SOCKET_OPTIONS.items():
            if (value := int(self._options[name])) and hasattr(socket, option):
                level = socket.SOL_SOCKET if option.startswith("SO_") else socket.IPPROTO_TCP
                try:
                    connected.setsockopt(level, getattr(socket, option), value)
                except OSError as error:
                    transport.abort()
                    raise DatabaseError(f"this system refuses {name}={value} ({error.strerror})") from None
        return self._hand_over(transport, factory())

    async def create_unix_connection(self, factory: Callable[[], Any], path: str) -> Any:
        transport, _ = await self._loop.create_unix_connection(asyncio.Protocol, path)
        if (wanted := self._options.get("requirepeer")) and not _is_run_by(transport.get_extra_info("socket"), wanted):
            transport.abort()
            raise DatabaseError(f"it isn't run by {wanted!r}, as requirepeer asks")
        return self._hand_over(transport, factory())

    async def start_tls(self, transport: Any, protocol: Any, _: object, *, server_hostname: str) -> Any:
        assert self._tls
        bare = transport.bare if isinstance(transport, _GuardedTransport) else transport
        try:
            name = self._server_name(server_hostname)
            return self._guarded(await self._loop.start_tls(bare, protocol, self._tls, server_hostname=name or None))
        except ssl.SSLCertVerificationError as error:  # after an OSError, sslmode=prefer would go on without TLS
            raise untrusted(error) from None

    def _server_name(self, host: str) -> str:
        return "" if self._options.get("sslsni") == "0" else host

    def _hand_over(self, bare: Any, protocol: Any) -> tuple[Any, Any]:
        """The server says nothing until the protocol has spoken, so nothing is missed before this."""
        transport = self._guarded(bare)
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        return transport, protocol

    def _guarded(self, transport: Any) -> Any:
        def guard(protocol: Any) -> Guard:
            self.guard = Guard(protocol, transport, self._options, self._password)
            return self.guard

        return _GuardedTransport(transport, guard) if transport and is_restricted(self._options) else transport


class _GuardedTransport:
    """Puts a guard before the protocol that authenticates. The one that only asks for TLS needs none."""

    def __init__(self, bare: Any, guard: Callable[[Any], Guard]) -> None:
        self.bare, self._guard = bare, guard

    def __getattr__(self, name: str) -> Any:
        return getattr(self.bare, name)

    def set_protocol(self, protocol: object) -> None:
        self.bare.set_protocol(self._guard(protocol) if isinstance(protocol, Protocol) else protocol)


def untrusted(error: ssl.SSLCertVerificationError) -> DatabaseError:
    return DatabaseError(f"the certificate of its host isn't trusted: {error.verify_message} (see sslrootcert)")


def _is_run_by(connected: socket.socket, account: str) -> bool:
    _, uid, _ = struct.unpack("iII", connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    try:
        return pwd.getpwnam(account).pw_uid == int(uid)
    except KeyError:
        return False
