"""require_auth and channel_binding=require, which asyncpg lacks. They have to act before a password is sent."""

import asyncio
import struct
from collections.abc import Mapping
from typing import Any

from forkflow.errors import DatabaseError
from forkflow.store.url_options import AUTH_METHODS, allowed_methods

# The server's requests, as the protocol numbers them.
_OK, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 10, 11, 12
_METHODS = {3: "password", 5: "md5", 7: "gss", 9: "sspi", _SASL: "scram-sha-256"}
_BOUND_SCRAM = "SCRAM-SHA-256-PLUS"
_HEAD = struct.Struct("!cII")  # a message's type, its length, and the number of a request


def is_restricted(options: Mapping[str, str]) -> bool:
    return "require_auth" in options or options.get("channel_binding") == "require"


class Guard(asyncio.Protocol):
    """Stands before asyncpg's protocol until the server admits us, and shows it only the requests that are allowed."""

    def __init__(self, driver: Any, transport: Any, options: Mapping[str, str], password: str | None) -> None:
        self.refusal: DatabaseError | None = None
        self.has_admitted = False
        self._driver, self._transport, self._password = driver, transport, password
        self._allowed = allowed_methods(options["require_auth"]) if "require_auth" in options else set(AUTH_METHODS)
        self._must_bind = options.get("channel_binding") == "require"
        self._method = "none"
        self._is_proven = False  # whether the server has shown that it knows the password
        self._unread = b""
        self._scram: Any = None

    def data_received(self, data: bytes) -> None:
        self._unread += data
        try:
            while len(self._unread) >= _HEAD.size and not self.has_admitted:
                kind, length, request = _HEAD.unpack_from(self._unread)
                if len(self._unread) <= length:
                    return
                message, self._unread = self._unread[: length + 1], self._unread[length + 1 :]
                if kind != b"R" or self._is_for_driver(request, message[_HEAD.size :]):
                    self._driver.data_received(message)
        except DatabaseError as refusal:
            self.refusal = refusal
            self._transport.abort()
        if self.has_admitted:
            self._transport.set_protocol(self._driver)
            self._driver.data_received(self._unread)

    def connection_lost(self, exc: Exception | None) -> None:
        self._driver.connection_lost(exc)

    def _is_for_driver(self, request: int, body: bytes) -> bool:
        if request == _SASL and self._method != "none":
            raise DatabaseError("it began to authenticate twice")
        self._method = _METHODS.get(request, self._method)
        if self._method not in self._allowed:
            raise DatabaseError(f"its authentication method is {self._method}, which require_auth doesn't allow")
        if self._must_bind and self._method != "scram-sha-256":
            raise DatabaseError(f"its authentication method is {self._method}, which can't do channel_binding=require")
        if request == _OK:
            if self._method == "scram-sha-256" and not self._is_proven:
                raise DatabaseError("it didn't finish the authentication that it began")
            self.has_admitted = True
            return True
        if self._must_bind:
            self._answer_with_binding(request, body)
        self._is_proven = request == _SASL_FINAL  # a wrong proof ends the connection, here or in asyncpg
        return not self._must_bind

    def _answer_with_binding(self, request: int, body: bytes) -> None:
        from scramp import ScramClient, ScramException

        try:
            if request == _SASL:
                if not (tls := self._transport.get_extra_info("ssl_object")) or _BOUND_SCRAM.encode() not in body:
                    raise DatabaseError("it doesn't offer what channel_binding=require needs: SCRAM over TLS")
                if not self._password:
                    raise DatabaseError("channel_binding=require needs a password that isn't from a password file")
                self._scram = ScramClient([_BOUND_SCRAM], "user", self._password, ("tls-server-end-point", tls))
                first = self._scram.get_client_first().encode()
                self._send(_BOUND_SCRAM.encode() + struct.pack("!xI", len(first)) + first)
            elif request == _SASL_CONTINUE:
                self._scram.set_server_first(body.decode())
                self._send(self._scram.get_client_final().encode())
            else:
                self._scram.set_server_final(body.decode())
        except (ScramException, ValueError):  # the message may quote the password
            raise DatabaseError("authentication with channel_binding=require failed") from None

    def _send(self, body: bytes) -> None:
        self._transport.write(struct.pack("!cI", b"p", len(body) + 4) + body)
