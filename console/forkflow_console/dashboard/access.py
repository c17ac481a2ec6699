"""Decides who may see a page, and which requests may change something."""

import hmac
import inspect
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable
from fnmatch import fnmatchcase
from typing import TypeAlias
from urllib.parse import quote, unquote, urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from forkflow import InvalidArgument
from forkflow_console.dashboard.private_path import private_path, uses_private_paths
from forkflow_console.dashboard.visit import Visit
from forkflow_console.text import shorten

Verdict: TypeAlias = str | Response | None
Authenticate: TypeAlias = Callable[[Request], Verdict | Awaitable[Verdict]]

LOOPBACK = ("localhost", "127.0.0.1", "::1")
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
_SHORTEST_TOKEN = 16
_LONGEST_NAME = 100
_CSRF_COOKIE = "forkflow_csrf"


class Hosts:
    """A page that points its own name at this machine would otherwise count as the same origin."""

    def __init__(self, patterns: str | Iterable[str]) -> None:
        self._patterns = [each.lower().strip("[]") for each in ([patterns] if isinstance(patterns, str) else patterns)]
        for pattern in self._patterns:
            if not pattern or "/" in pattern or pattern.count(":") == 1:
                raise InvalidArgument(f"An allowed host is a name with no scheme or port, not {pattern!r}.")

    def allow(self, header: str) -> bool:
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)


class TokenGate:
    """Trades the token in a link for a cookie. Scripts send it as a bearer token."""

    def __init__(self, token: str) -> None:
        if not isinstance(token, str) or len(token) < _SHORTEST_TOKEN:
            raise InvalidArgument(f"The dashboard's token must be text of at least {_SHORTEST_TOKEN} characters.")
        self._token = token
        self._ticket: str | None = None

    def new_ticket(self) -> str:
        """Stands in for the token once, where others could read it: on a browser's command line."""
        self._ticket = secrets.token_urlsafe()
        return self._ticket

    async def identify(self, visit: Visit) -> str | Response:
        """Everyone shares the token, so each says who they are, and is taken at their word."""
        request, offered, typed = visit.request, visit.get("token").strip(), _as_name(visit.get("user"))
        session_cookie, name_cookie, browser_cookie = _cookies(request)
        is_private = uses_private_paths(request)
        # Neighbours get this cookie, but it takes the token to work out the path and the session from it.
        browser = (request.cookies.get(browser_cookie) or secrets.token_urlsafe()) if is_private else ""
        session = self._sign(f"session{browser}")
        has_token = bool(offered) and (_is_same(offered, self._token) or self._use_ticket(offered))
        has_session = _is_same(request.cookies.get(session_cookie, ""), session)
        if is_private and request.method != "POST":
            visit.is_own_path = has_session
        name = _as_name(unquote(request.cookies.get(name_cookie, "")))
        if has_token or (has_session and (offered or typed)):
            path = private_path(self._sign(f"path{browser}")) if is_private else visit.prefix
            response = visit.redirect(path + visit.here(token=None, user=None).removeprefix(visit.prefix))
            _set_cookie(visit, response, session_cookie, session, path)
            if is_private:
                _set_cookie(visit, response, browser_cookie, browser, _root(visit))
            if typed and (has_token or not name):  # or a link from elsewhere could rename someone
                _set_cookie(visit, response, name_cookie, quote(typed), _root(visit))
            return response
        if has_session and (name or visit.is_read_only):
            return name or "viewer"
        if _is_same(request.headers.get("authorization", ""), f"Bearer {self._token}"):
            return _as_name(request.headers.get("x-forkflow-user", "")) or "script"
        status = 200 if has_session and request.method != "POST" else 401
        response = visit.render(
            "sign_in.html", status=status, has_session=has_session, is_wrong=bool(offered), name=typed or name
        )
        response.headers["www-authenticate"] = "Bearer"
        return response

    def _sign(self, text: str) -> str:
        return hmac.new(self._token.encode(), text.encode(), "sha256").hexdigest()

    def _use_ticket(self, offered: str) -> bool:
        if is_valid := self._ticket is not None and _is_same(offered, self._ticket):
            self._ticket = None
        return is_valid


class HostGate:
    """Leaves it to the application that the dashboard is mounted in."""

    def __init__(self, authenticate: Authenticate) -> None:
        if not callable(authenticate):
            raise InvalidArgument("authenticate= is a function that takes the request and returns the user's name.")
        self._authenticate = authenticate

    async def identify(self, visit: Visit) -> str | Response:
        answer = self._authenticate(visit.request)
        verdict = await answer if inspect.isawaitable(answer) else answer
        if not verdict:
            raise HTTPException(403, "Sign in to the application, as a user who may see this dashboard.")
        if not isinstance(verdict, str | Response):
            raise TypeError(f"authenticate= must return a name, None or a Response, not {type(verdict).__name__}.")
        return verdict


def csrf_secret(request: Request) -> str:
    """It lives in a cookie, so that any of the application's processes can check it."""
    return request.cookies.get(_CSRF_COOKIE) or secrets.token_urlsafe()


def keep_csrf_secret(visit: Visit, response: Response) -> None:
    if visit.request.cookies.get(_CSRF_COOKIE) != visit.csrf:
        _set_cookie(visit, response, _CSRF_COOKIE, visit.csrf, visit.prefix)


def sign_out(visit: Visit) -> Response:
    response = visit.redirect(visit.url("/"))
    session, *others = _cookies(visit.request)
    response.delete_cookie(session, path=visit.prefix or "/")
    for cookie in others:
        response.delete_cookie(cookie, path=_root(visit) or "/")
    return response


def check_may_change(visit: Visit) -> None:
    if visit.is_read_only:
        raise HTTPException(403, "This dashboard is read-only. Nothing was changed.")


def check_origin(visit: Visit) -> None:
    """A neighbour on another port or subdomain can plant a cookie, so the browser's word on the origin counts too."""
    headers = visit.request.headers
    if "sec-fetch-site" in headers:
        is_ours = headers["sec-fetch-site"] == "same-origin"
    else:
        is_ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers["host"]
    if not is_ours or not _is_same(dict(visit.form).get("csrf", ""), visit.csrf):
        raise HTTPException(403, "That form is stale or came from another site. Nothing was changed: reload and retry.")


def _cookies(request: Request) -> tuple[str, str, str]:
    """Cookies ignore the port, so two dashboards would sign each other out."""
    port = "".join(re.findall(":([0-9]+)$", request.headers.get("host", "")))
    return f"forkflow_session_{port}", f"forkflow_name_{port}", f"forkflow_browser_{port}"


def _root(visit: Visit) -> str:
    return "" if uses_private_paths(visit.request) else visit.prefix


def _as_name(text: str) -> str:
    return shorten(text.strip(), _LONGEST_NAME)


def _is_same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(), secret.encode())


def _set_cookie(visit: Visit, response: Response, name: str, value: str, path: str) -> None:
    is_https = visit.request.scope["scheme"] == "https"
    response.set_cookie(name, value, path=path or "/", httponly=True, secure=is_https, samesite="lax")
