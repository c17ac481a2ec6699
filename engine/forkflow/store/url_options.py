"""libpq's connection options: where they come from, and which values can be honoured."""

import configparser
import os
import re
import socket
from pathlib import Path

from forkflow.errors import DatabaseError

AUTH_METHODS = ("password", "md5", "gss", "sspi", "scram-sha-256", "oauth", "none")
KEEPALIVES = {
    # With these defaults, TCP gives up within a minute on a peer that has vanished.
    "keepalives": "1",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}

_VARIABLES = {
    "application_name": "PGAPPNAME",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "dbname": "PGDATABASE",
} | {
    name: "PG" + name.replace("_", "").upper()
    for name in (
        *("host", "hostaddr", "port", "user", "passfile", "service", "options", "client_encoding"),
        *("target_session_attrs", "load_balance_hosts", "min_protocol_version", "max_protocol_version"),
        *("require_auth", "channel_binding", "requirepeer", "gssencmode", "gsslib", "gssdelegation", "krbsrvname"),
        *("sslmode", "sslnegotiation", "sslcompression", "sslsni", "sslrootcert", "sslcrl", "sslcrldir"),
        *("sslcert", "sslkey", "sslcertmode", "ssl_min_protocol_version", "ssl_max_protocol_version"),
    )
}
_TLS_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "sslnegotiation": ("postgres", "direct"),
    "sslcertmode": ("disable", "allow", "require"),
    "sslsni": ("0", "1"),
    "ssl_min_protocol_version": _TLS_VERSIONS,
    "ssl_max_protocol_version": _TLS_VERSIONS,
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer", "require"),
    "target_session_attrs": ("any", "read-write", "read-only", "primary", "standby", "prefer-standby"),
    "load_balance_hosts": ("disable", "random"),
}
# What asyncpg lacks. Each has the values that ask for none of it, and what to do instead.
_USE_A_FUNCTION = "Give a password, or a function that returns one"
_UNAVAILABLE = {
    "gssencmode": (("disable", "prefer"), "Encrypt with sslmode=verify-full"),
    "gssdelegation": (("0",), "Forkflow needs no delegated credentials"),
    "min_protocol_version": (("3.0",), "It speaks protocol 3.0"),
    "replication": (("0", "false", "off", "no"), "Forkflow needs an ordinary connection"),
    **dict.fromkeys(("scram_client_key", "scram_server_key"), ((), _USE_A_FUNCTION)),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ((), _USE_A_FUNCTION)),
}
NAMES = {
    *_VARIABLES,
    *KEEPALIVES,
    *_UNAVAILABLE,
    *("password", "sslpassword", "sslkeylogfile", "fallback_application_name"),
}


def completed(given: dict[str, str], source: str) -> dict[str, str]:
    """As in libpq, what the URL leaves out comes from its service's file, and then from the PG variables."""
    variables = {name: os.environ[variable] for name, variable in _VARIABLES.items() if variable in os.environ}
    if os.environ.get("PGREQUIRESSL") == "1":
        variables.setdefault("sslmode", "require")
    service = given.get("service", variables.get("service"))
    options = variables | (_service(service, source) if service else {}) | given
    if given.get("host", "").startswith("/") and "hostaddr" not in given:
        options.pop("hostaddr", None)  # or the local database's URL could lead to another server
    options = {name: value for name, value in options.items() if value and name != "service"}

    def refuse(name: str, problem: str) -> DatabaseError:
        is_variable = name not in given and name in variables
        return DatabaseError(f"{_VARIABLES[name] if is_variable else source} {problem}.")

    for name, value in options.items():
        if problem := _problem(name, value):
            raise refuse(name, problem)
    if options.get("sslrootcert") == "system" and options.get("sslmode") != "disable":
        options["sslmode"] = "verify-full"  # anybody can get a certificate that the system trusts, for another name
    if options.setdefault("sslmode", "prefer") == "disable":
        for name in ("channel_binding", "sslcertmode"):
            if options.get(name) == "require":
                raise refuse(name, f"has {name}=require, which needs TLS, and sslmode=disable")
    if options["sslmode"] == "verify-full" and options.get("sslsni") == "0":
        raise refuse("sslsni", "has sslsni=0, and Python can't check a name for verify-full without sending it")
    if options["sslmode"] == "verify-full" and "hostaddr" in options and "host" not in options:
        raise refuse("hostaddr", "has hostaddr and no host, so verify-full has no name to check")
    return options


def allowed_methods(require_auth: str) -> set[str]:
    listed = {method.removeprefix("!") for method in require_auth.split(",")}
    return set(AUTH_METHODS) - listed if require_auth.startswith("!") else listed


def _problem(name: str, value: str) -> str | None:
    if name in _CHOICES and value not in _CHOICES[name]:
        return f"has an unknown {name}. The choices are: {', '.join(_CHOICES[name])}"
    if name in _UNAVAILABLE and value not in _UNAVAILABLE[name][0]:
        return f"has a value for {name} that asyncpg can't honour. {_UNAVAILABLE[name][1]}, and remove {name}"
    if name in (*KEEPALIVES, "connect_timeout") and not re.fullmatch("[0-9]{1,9}", value):
        return f"needs a whole number for {name}"
    is_file = name in ("sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir")
    if is_file and (name, value) != ("sslrootcert", "system") and not os.access(value, os.R_OK):
        return f"has {name}={value}, and that file can't be read"
    if name == "requirepeer" and not hasattr(socket, "SO_PEERCRED"):
        return "has requirepeer, which can't be checked on this system"
    if name == "require_auth":
        mark = "!" if value.startswith("!") else ""
        if not set(value.split(",")) <= {mark + method for method in AUTH_METHODS}:
            return f"has a wrong require_auth. List some of {', '.join(AUTH_METHODS)}, with ! before all or none"
    return None


def _service(name: str, source: str) -> dict[str, str]:
    paths = [os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf")]  # noqa: PTH111
    if folder := os.environ.get("PGSYSCONFDIR"):
        paths.append(str(Path(folder, "pg_service.conf")))
    for path in paths:
        services = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=")
        try:
            services.read(path)
        except configparser.Error:  # its message quotes a line, which may hold a password
            raise DatabaseError(f"The service file {path} isn't valid.") from None
        if services.has_section(name):
            return dict(services[name])
    raise DatabaseError(f"{source} uses the service {name!r}, which isn't in {' or '.join(paths)}.")
