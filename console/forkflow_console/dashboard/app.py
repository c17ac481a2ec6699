"""The ASGI app. Every page passes through `_answer`, and so through the same checks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

import forkflow
from forkflow_console.dashboard import access
from forkflow_console.dashboard.pages import ACTIONS, PAGES, View, errors
from forkflow_console.dashboard.repeats import Repeats
from forkflow_console.dashboard.visit import Visit, unpacked
from forkflow_console.text.filters import with_fixed_times

_LONGEST_FIELD = 2**26  # a confirmation carries its plan's members


class Dashboard:
    """The web dashboard, as an ASGI app to serve or to mount in your own.

    Args:
        database: A URL or an open client. With a URL it connects on the first request, since an app that is mounted in
            another hears of no start-up. The default is as for `forkflow.connect`.
        schema: As for `forkflow.connect`.
        token: What users sign in with, of 16 characters or more.
        authenticate: In place of a token, a function that takes the request and returns the user's name.
        allowed_hosts: The names that browsers reach it by. `*.example.com` works. The default is loopback alone.
        read_only: Refuse every change, and migrate nothing.

    Raises:
        InvalidArgument: It has both `token` and `authenticate`, or neither.
    """

    def __init__(
        self,
        database: str | forkflow.Client | None = None,
        *,
        schema: str = "forkflow",
        token: str | None = None,
        authenticate: access.Authenticate | None = None,
        allowed_hosts: str | Iterable[str] = access.LOOPBACK,
        read_only: bool = False,
    ) -> None:
        self.gate: access.TokenGate | access.HostGate
        if token is not None and authenticate is None:
            self.gate = access.TokenGate(token)
        elif authenticate is not None and token is None:
            self.gate = access.HostGate(authenticate)
        else:
            raise forkflow.InvalidArgument("The dashboard needs either token= or authenticate=, and not both.")
        self._database, self._schema, self._is_read_only = database, schema, read_only
        self._hosts, self._repeats = access.Hosts(allowed_hosts), Repeats()
        self._own_client: forkflow.Client | None = None
        self._connecting = asyncio.Lock()
        self._app = Starlette(
            routes=[
                Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
                *(Route(path, self._endpoint(view)) for path, view in PAGES.items()),
                *(Route(path, self._endpoint(view), methods=["POST"]) for path, view in ACTIONS.items()),
                Route("/sign-out", self._sign_out, methods=["POST"]),
                Route("/{anything:path}", self._endpoint(errors.no_such_page)),
            ],
            exception_handlers={Exception: self._on_fault},
            lifespan=self._lifespan,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(access.HEADERS)
                headers["cache-control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        app: Callable[[Scope, Receive, Send], Awaitable[None]] = self._app
        if scope["type"] == "http" and not self._hosts.allow(Headers(scope=scope).get("host", "")):
            advice = "The dashboard doesn't answer to this host name. Add it with --allow-host, or allowed_hosts=."
            app = PlainTextResponse(advice, 400)
        await app(_with_whole_path(scope), receive, send_with_headers)

    async def close(self) -> None:
        """Close the connections that it opened. A client that it was given stays open."""
        if client := self._own_client:
            self._own_client = None
            await client.close()

    def _endpoint(self, view: View) -> Callable[[Request], Awaitable[Response]]:
        return partial(self._answer, view)

    async def _answer(self, view: View, request: Request) -> Response:
        visit = self._visit(request)
        try:
            verdict = await self.gate.identify(visit)
            if isinstance(verdict, Response):
                return verdict
            visit.user = verdict
            response = await (self._change if request.method == "POST" else self._show)(visit, view)
        except (HTTPException, forkflow.ForkflowError) as error:
            response = errors.explain(visit, error)
        access.keep_csrf_secret(visit, response)
        return response

    async def _show(self, visit: Visit, view: View) -> Response:
        fields = with_fixed_times(visit.fields)
        if "keep" in visit.request.query_params or fields != visit.fields:  # give it the address that people share
            visit.fields = fields
            return visit.redirect(visit.here())
        await self._connect(visit)
        return await view(visit)

    async def _change(self, visit: Visit, view: View) -> Response:
        access.check_may_change(visit)
        await _read_form(visit)
        await self._connect(visit)
        return await self._repeats.act_once(visit, view)

    async def _sign_out(self, request: Request) -> Response:
        visit = self._visit(request)
        try:
            await _read_form(visit, most_files=0, most_bytes=1000)  # its sender may not be signed in
        except HTTPException as error:
            return errors.explain(visit, error)
        return access.sign_out(visit)

    async def _connect(self, visit: Visit) -> None:
        visit.client = await self._client()
        visit.seen = sum(action.number for action in await visit.client.actions(limit=1))

    async def _client(self) -> forkflow.Client:
        if isinstance(self._database, forkflow.Client):
            return self._database
        async with self._connecting:
            if self._own_client is None:
                self._own_client = await forkflow.connect(
                    self._database, schema=self._schema, migrate=not self._is_read_only
                )
            return self._own_client

    def _visit(self, request: Request) -> Visit:
        return Visit(request, access.csrf_secret(request), self._is_read_only, isinstance(self.gate, access.TokenGate))

    async def _on_fault(self, request: Request, _: Exception) -> Response:
        return errors.explain(self._visit(request), HTTPException(500, "The server's log has the details."))

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self.close()


async def _read_form(visit: Visit, most_files: int = 1, most_bytes: int = _LONGEST_FIELD) -> None:
    async with visit.request.form(max_files=most_files, max_part_size=most_bytes) as form:
        # A button has one value, so one that sends several fields packs them.
        visit.form = unpacked(((name, text) for name, text in form.multi_items() if isinstance(text, str)), "packed")
        access.check_origin(visit)
        for file in form.values():
            if not isinstance(file, str):
                visit.upload = await file.read()


def _with_whole_path(scope: Scope) -> Scope:
    """Routing expects the path to begin with the root path. A proxy may have taken the application's prefix off."""
    root = scope.get("root_path", "")
    if scope["type"] != "http" or f"{scope['path']}/".startswith(f"{root.rstrip('/')}/"):
        return scope
    return {**scope, "path": scope.get("app_root_path", root).rstrip("/") + scope["path"]}
