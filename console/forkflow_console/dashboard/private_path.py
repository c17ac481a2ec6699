"""Keeps the session's cookie from the other servers on this machine.

A browser sends a cookie to every port of a host, but only to addresses under the cookie's path. So on loopback, each
browser gets the pages under a path that a neighbour can't guess. Only the answer to the token names that path.
"""

import re
from ipaddress import ip_address

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

_KEY = "forkflow.uses_private_paths"
_DIGITS = 32
_PATH = re.compile(rf"/~[0-9a-f]{{{_DIGITS}}}(?=/)")


def with_private_paths(app: ASGIApp) -> ASGIApp:
    """A proxy's name is left as it is, since the proxy may have rules for the paths."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and _is_for_loopback(Request(scope)):
            found = _PATH.match(scope["path"])
            scope = {**scope, _KEY: True, "root_path": found[0] if found else ""}
        await app(scope, receive, send)

    return route


def uses_private_paths(request: Request) -> bool:
    return _KEY in request.scope


def private_path(signature: str) -> str:
    return f"/~{signature[:_DIGITS]}"


def _is_for_loopback(request: Request) -> bool:
    name = re.sub(r":\d*$", "", request.headers.get("host", "")).strip("[]").lower()
    try:
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
