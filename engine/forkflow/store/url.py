"""A database URL as libpq reads it."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from forkflow.errors import DatabaseError
from forkflow.store.url_options import KEEPALIVES, NAMES, completed

_EXAMPLE = "postgresql://user:password@host:5432/database"
CONNECT_SECONDS = 10

_STEM = re.compile(r"postgres(?:ql)?://(?:(?P<user>[^:@/#]*)(?::(?P<password>[^@/#]*))?@)?([^@/#]*)(?:/([^@#]*))?")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]*))(?::([^:]*))?")


class ServerHost(NamedTuple):
    name: str  # or a socket's folder. If it is empty, the usual sockets are tried, and then localhost.
    address: str  # if it is given, the name isn't looked up
    port: int

    def __str__(self) -> str:
        return f"{self.name or self.address or 'this machine'}:{self.port}"


@dataclass(frozen=True)
class Url:
    options: dict[str, str] = field(repr=False)  # libpq's, under its names, with Forkflow's defaults
    settings: dict[str, str] = field(repr=False)  # what else the URL has is the server's
    hosts: tuple[ServerHost, ...] = field(repr=False)
    _may_show_password: bool = field(repr=False)

    @classmethod
    def parse(cls, text: object, source: str = "The database URL") -> "Url":
        """No error quotes the text, which may hold a password anywhere."""
        if not text:
            raise DatabaseError(f"{source} is empty. It should look like {_EXAMPLE}.")
        if not isinstance(text, str) or not text.startswith(("postgres://", "postgresql://")):
            raise DatabaseError(f"{source} must start with postgresql://, with no +driver, as in {_EXAMPLE}.")
        stem, _, query = text.partition("?")
        try:
            in_query = _read_query(query)
            given = completed(_read_stem(stem) | in_query, source)
            hosts = _hosts(given)
        except ValueError:
            raise invalid_url() from None
        defaults = KEEPALIVES | {
            "application_name": given.get("fallback_application_name", "forkflow"),
            # After a failover, the first of several hosts may be a standby.
            "target_session_attrs": "read-write" if len(hosts) > 1 else "any",
        }
        options = defaults | {name: value for name, value in given.items() if name in NAMES}
        options["connect_timeout"] = str(int(given.get("connect_timeout", 0)) or CONNECT_SECONDS)
        settings = {name: value for name, value in given.items() if name not in NAMES}
        return cls(options, settings, hosts, "@" in "".join(in_query.values()) and "@" not in stem)

    def __str__(self) -> str:
        """Says which database, and never the credentials."""
        if self._may_show_password:
            return "the database"
        return f"the database {self.options.get('dbname', '')!r} on {','.join(map(str, self.hosts))}"


def _read_stem(stem: str) -> dict[str, str]:
    # This refuses a stray @, / or #. Otherwise part of the password would be taken for a host's or a database's name,
    # and be sent out as that.
    if not (parts := _STEM.fullmatch(stem)):
        raise ValueError
    user, password, listed, database = parts.groups("")
    names, ports = [], []
    for each in listed.split(","):
        if not (host := _HOST.fullmatch(each)) or (listed and not each):
            raise ValueError
        names.append(host[1] or host[2])
        ports.append(host[3] or "")
    found = {"user": user, "password": password, "dbname": database, "host": ",".join(names), "port": ",".join(ports)}
    return {name: unquote(value) for name, value in found.items() if value.strip(",")}


def _read_query(query: str) -> dict[str, str]:
    found = dict(parse_qsl(query, strict_parsing=True))
    for name, value in (("ssl", "true"), ("requiressl", "1")):  # older spellings, which never weaken an sslmode
        if found.get(name) == value:
            del found[name]
            if found.get("sslmode") not in ("verify-ca", "verify-full"):
                found["sslmode"] = "require"
    if "@" in "".join(found):  # the end of a password
        raise ValueError
    return {"dbname" if name == "database" else name: value for name, value in found.items()}


def _hosts(options: dict[str, str]) -> tuple[ServerHost, ...]:
    names, addresses, ports = (options.get(name, "").split(",") for name in ("host", "hostaddr", "port"))
    count = max(len(names), len(addresses))
    if ("host" in options and "hostaddr" in options and len(names) != len(addresses)) or len(ports) not in (1, count):
        raise DatabaseError("The database URL needs as many values for hostaddr and port as it has hosts.")
    hosts = []
    for name, address, port in zip(names * count, addresses * count, ports * count, strict=False):
        if not 0 < int(port or 5432) < 2**16:
            raise ValueError
        if address and name.startswith("/"):
            name = ""
        hosts.append(ServerHost(name, _numeric(address), int(port or 5432)))
    return tuple(hosts[:count])


def _numeric(address: str) -> str:
    try:
        return address and str(ip_address(address))
    except ValueError:
        raise DatabaseError("The database URL needs a numeric address for hostaddr. Give a name as host.") from None


def invalid_url() -> DatabaseError:
    return DatabaseError(
        f"The database URL isn't valid. It should look like {_EXAMPLE}, with any special "
        "characters in the password percent-encoded."
    )
