"""A database URL as libpq reads it, and what asyncpg needs to read it alike."""

import os
import re
import socket
import ssl
import sys
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from forkflow.errors import DatabaseError

_EXAMPLE = "postgresql://user:password@host:5432/database"
CONNECT_SECONDS = 10

# asyncpg would pass these options of libpq's on to the server, which knows none of them.
_PASSED_OVER = {"fallback_application_name", "load_balance_hosts", "sslcompression", "sslsni"}
# With these, TCP gives up within a minute on a peer that has vanished. Each has its socket option and default.
_KEEPALIVES = {
    "keepalives": ("SO_KEEPALIVE", 1),
    "keepalives_idle": ("TCP_KEEPALIVE" if sys.platform == "darwin" else "TCP_KEEPIDLE", 30),
    "keepalives_interval": ("TCP_KEEPINTVL", 10),
    "keepalives_count": ("TCP_KEEPCNT", 3),
    "tcp_user_timeout": ("TCP_USER_TIMEOUT", 60_000),
}
_UNAVAILABLE_PROTECTIONS = ("channel_binding", "gssencmode")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")


@dataclass(frozen=True)
class Url:
    _stem: str = field(repr=False)
    _options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, text: object, source: str = "The database URL") -> "Url":
        """No error quotes the text, which may hold a password anywhere."""
        if not text:
            raise DatabaseError(f"{source} is empty. It should look like {_EXAMPLE}.")
        if not isinstance(text, str) or not text.startswith(("postgres://", "postgresql://")):
            raise DatabaseError(f"{source} must start with postgresql://, with no +driver, as in {_EXAMPLE}.")
        stem, _, query = text.partition("?")
        try:
            parts, options = urlsplit(stem), dict(parse_qsl(query, strict_parsing=True))
        except ValueError:
            raise invalid_url() from None
        # Otherwise part of the password would be taken for a host's or a database's name, and be sent out as that.
        if parts.netloc.count("@") > 1 or "@" in parts.path + parts.fragment + "".join(options):
            raise invalid_url()
        if options.get("sslmode", "prefer") not in _SSL_MODES:
            raise DatabaseError(f"{source} has an unknown sslmode. The choices are: {', '.join(_SSL_MODES)}.")
        for name in (*_KEEPALIVES, "connect_timeout"):
            if not re.fullmatch("[0-9]{1,9}", options.get(name, "0")):
                raise DatabaseError(f"{source} needs a whole number for {name}.")
        for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
            if (path := options.get(name, "system")) != "system" and not os.access(path, os.R_OK):
                raise DatabaseError(f"{source} has {name}={path}, and that file can't be read.")
        for name in _UNAVAILABLE_PROTECTIONS:
            if options.pop(name, None) == "require":
                raise DatabaseError(
                    f"{source} has {name}=require, which asyncpg can't give. Remove it, and check the "
                    "server's identity with sslmode=verify-full&sslrootcert=system, or a file in place of system."
                )
        return cls(stem, {name: value for name, value in options.items() if name not in _PASSED_OVER})

    def arguments(self) -> dict[str, Any]:
        """For asyncpg.connect."""
        given = {name: value for name, value in self._options.items() if name not in _KEEPALIVES}
        options = {"application_name": "forkflow"} | given
        arguments: dict[str, Any] = {"timeout": int(options.pop("connect_timeout", 0)) or CONNECT_SECONDS}
        if "," in self._hosts:  # after a failover, the first of them may be a standby
            options.setdefault("target_session_attrs", "read-write")
        if options.get("sslrootcert") == "system":
            arguments["ssl"] = context = ssl.create_default_context()
            if "sslcert" in options:
                context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword", ""))
        return arguments | {"dsn": f"{self._stem}?{urlencode(options, quote_via=quote)}"}

    def keep_alive(self, connected: socket.socket) -> None:
        if connected.family != socket.AF_UNIX:
            for name, (option, default) in _KEEPALIVES.items():
                if (value := int(self._options.get(name, default))) and hasattr(socket, option):
                    level = socket.SOL_SOCKET if option.startswith("SO_") else socket.IPPROTO_TCP
                    connected.setsockopt(level, getattr(socket, option), value)

    def __str__(self) -> str:
        """Says which database, and never the credentials."""
        if "@" in "".join(self._options.values()) and "@" not in self._stem:  # that may be the end of a password
            return "the database"
        return f"the database {urlsplit(self._stem).path[1:]!r} on {self._hosts or 'this machine'}"

    @property
    def _hosts(self) -> str:
        return urlsplit(self._stem).netloc.rpartition("@")[2] or self._options.get("host", "")


def invalid_url() -> DatabaseError:
    return DatabaseError(
        f"The database URL isn't valid. It should look like {_EXAMPLE}, with any special "
        "characters in the password percent-encoded."
    )
