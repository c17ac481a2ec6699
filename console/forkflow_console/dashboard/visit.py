"""One request, as a page sees it."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import ceil
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

import forkflow
from forkflow_console.dashboard.rendering import templates
from forkflow_console.text import FILTER_FIELDS, FieldError, Fields, filter_from_fields, filter_to_fields


@dataclass(frozen=True)
class Pager:
    total: int
    size: int
    number: int  # from 1

    @property
    def last(self) -> int:
        return max(1, ceil(self.total / self.size))

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)


@dataclass
class Visit:
    request: Request
    csrf: str
    is_read_only: bool
    may_sign_out: bool
    user: str | None = None
    is_own_path: bool | None = None  # of a page that is under a private path, or could be
    seen: int = 0  # the number of the latest action when the page was made
    back: str | None = None  # the page to return to from a refusal
    form: list[tuple[str, str]] = field(default_factory=list)
    upload: bytes = b""
    client: forkflow.Client = field(init=False)
    began: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __post_init__(self) -> None:
        self.prefix = quote(self.request.scope.get("root_path", "").rstrip("/"))
        # A browser would change the line breaks of an id in a hidden input, so forms carry theirs encoded, in `keep`.
        self.fields = unpacked(self.request.query_params.multi_items(), "keep")

    def typed(self, name: str) -> str | None:
        """A field of the form that was sent."""
        return dict(self.form).get(name, "").strip() or None

    @asynccontextmanager
    async def acting(self, verb: str, kind: str, subject: str) -> AsyncIterator[None]:
        """Refuses if someone has acted on the subject since the form was shown, and otherwise records the action."""
        for last in await self.client.actions(kind, subject, limit=1):
            if (seen := self.typed("seen") or "").isdecimal() and last.number > int(seen[:20]):
                raise forkflow.ControlRefused(
                    f"The {kind} {subject} has changed since you looked, so nothing was done. "
                    f"Its latest action is a {last.verb} by {last.by}."
                )
        yield
        await self.client.record_action(verb, kind, subject, by=self.user, reason=self.typed("reason"))

    def get(self, name: str) -> str:
        return dict(self.fields).get(name, "")

    def get_all(self, name: str) -> list[str]:
        return [text for given, text in self.fields if given == name]

    def number(self, name: str, default: int) -> int:
        text = self.get(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise FieldError(name, f"{text[:40]!r} isn't a whole number.")
        return int(text)

    def pager(self, total: int, size: int) -> Pager:
        return Pager(total, size, min(max(1, self.number("page", 1)), Pager(total, size, 1).last))

    def filter(self, *besides: str) -> forkflow.Filter:
        """Any name but those `besides` must be a filter's, since a mistyped one would widen the selection."""
        return filter_from_fields(self.without(*besides))

    @property
    def filter_fields(self) -> list[tuple[str, str]]:
        return [(name, text) for name, text in self.fields if name in FILTER_FIELDS]

    def without(self, *names: str) -> list[tuple[str, str]]:
        return [(name, text) for name, text in self.fields if name not in names]

    def url(self, path: str, fields: Fields | forkflow.Filter = (), /, **more: object) -> str:
        """Ids go in the query: in a path, browsers and proxies would act on their slashes and dots."""
        return _with_query(
            self.prefix + path, filter_to_fields(fields) if isinstance(fields, forkflow.Filter) else fields, more
        )

    def here(self, **changes: object) -> str:
        """This page's address, with fields replaced, or dropped where None."""
        return _with_query("/" + quote(self.request.scope["path"].lstrip("/")), self.fields, changes)

    def render(self, template: str, /, *, status: int = 200, **context: Any) -> Response:
        return HTMLResponse(templates.get_template(template).render(visit=self, url=self.url, **context), status)

    def redirect(self, url: str) -> Response:
        return RedirectResponse(url, 303)


def unpacked(fields: Fields, packed: str) -> list[tuple[str, str]]:
    """Without blanks, and with the fields that are encoded in those named `packed`."""
    pairs = (pair for name, text in fields for pair in (parse_qsl(text) if name == packed else [(name, text)]))
    return [(name, text) for name, text in pairs if text]


def _with_query(path: str, fields: Iterable[tuple[str, str]], changes: dict[str, object]) -> str:
    pairs = [(name, text) for name, text in fields if name not in changes]
    pairs += [(name, str(value)) for name, value in changes.items() if value is not None]
    return f"{path}?{urlencode(pairs)}" if pairs else path
