"""What stays of an exception's field that can't be stored whole, such as an HTTP response."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

from forkflow.errors import UnloadableValue
from forkflow.values.urls import mask_echoes, mask_urls

# A workflow sets this to what stops it, so that its code can't catch the error and go on with a wrong answer.
stop_workflow: ContextVar[Callable[[BaseException], None] | None] = ContextVar("forkflow_stop_workflow", default=None)

# Only attributes that are named here are kept, since others may hold credentials.
_REQUEST = ("method", "url")
_RESPONSE = (
    *("status_code", "status", "reason", "reason_phrase", "url", "headers", "request", "ok", "is_success"),
    *("is_error", "is_client_error", "is_server_error", "is_redirect"),
)
_DIAGNOSTICS = (
    *("sqlstate", "severity", "message_primary", "message_detail", "message_hint", "schema_name", "table_name"),
    *("column_name", "constraint_name", "datatype_name"),
)
_API_ERROR = ("type", "code", "decline_code", "advice_code", "message", "param", "doc_url", "charge")
_BY_CLASS_NAME = {
    "Request": _REQUEST,
    "RequestInfo": _REQUEST,
    "Response": _RESPONSE,
    "Diagnostic": _DIAGNOSTICS,
    "Diagnostics": _DIAGNOSTICS,
    "ErrorObject": _API_ERROR,
    "_RPCState": ("code", "details", "debug_error_string"),
}
_URL_PARTS = (
    *("port", "netloc", "authority", "raw_host", "raw_path", "path_qs", "parts", "name", "params", "query"),
    *("query_string", "fragment", "user", "username", "password", "userinfo"),
)
_HEADER_CLASSES = ("Headers", "CaseInsensitiveDict", "CIMultiDict", "CIMultiDictProxy", "HeaderDict", "HTTPMessage")
_CREDENTIALS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key"})


def attributes_to_keep(value: Any) -> dict[str, Any] | None:
    """None for a class that isn't one of the libraries' usual ones."""
    kind = type(value).__name__
    names = next((names for ending, names in _BY_CLASS_NAME.items() if kind.endswith(ending)), None)
    if names is None:
        return None
    kept = {}
    for name in names:
        with suppress(Exception):
            item = getattr(value, name)
            kept[name] = str(item) if name == "url" and item is not None else item
    # httpx and requests keep a body here once it has been read. Asking for one that hasn't could block.
    if names is _RESPONSE and isinstance(getattr(value, "_content", None), bytes):
        with suppress(Exception):
            kept |= {"content": value.content, "text": value.text}
    return _without_credentials(kept, kept["url"]) if kept.get("url") else kept


def _without_credentials(kept: dict[str, Any], url: str) -> dict[str, Any]:
    """A redirect or an error page may repeat the URL that was asked for."""
    if "text" in kept:
        kept["text"] = mask_echoes(kept["text"], url)
        kept["content"] = mask_echoes(kept["content"].decode("latin-1"), url).encode("latin-1", "replace")
    return {name: without_echoes(item, url) for name, item in kept.items()} | {"url": mask_urls(url)}


def without_echoes(value: Any, url: str) -> Any:
    """Headers with this URL's query masked. Any other value is given back."""
    if isinstance(value, Headers) or (headers := headers_to_keep(value)) is None:
        return value
    return Headers({name: text and mask_echoes(text, url) for name, text in headers.items()})


def headers_to_keep(value: Any) -> dict[str, str | None] | None:
    """None if it isn't a collection of headers. A credential keeps only its name."""
    if not type(value).__name__.endswith(_HEADER_CLASSES) or not hasattr(value, "items"):
        return None
    names = {str(name).lower(): name for name, _ in value.items()}
    return {lower: None if lower in _CREDENTIALS else str(value[name]) for lower, name in names.items()}


def _refuse(what: str) -> NoReturn:
    error = UnloadableValue(
        f"{what} was part of a step's exception and couldn't be stored. "
        "Catch the exception in the step and raise one whose fields are plain data."
    )
    if stop := stop_workflow.get():
        stop(error)
    raise error


class Headers(Mapping[str, str]):
    def __init__(self, kept: dict[str, str | None]) -> None:
        self.kept = kept

    def __getitem__(self, name: str) -> str:
        value = self.kept[name.lower()]
        return _refuse(f"The header {name!r}") if value is None else value

    def __contains__(self, name: object) -> bool:
        return str(name).lower() in self.kept

    def __iter__(self) -> Iterator[str]:
        return iter(self.kept)

    def __len__(self) -> int:
        return len(self.kept)

    def __repr__(self) -> str:
        return repr(self.kept)


class Url(str):
    """The text of a URL, with the parts that the URL classes of httpx and aiohttp agree on."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in ("scheme", "host", "path"):
            parts = urlsplit(self)
            return {"scheme": parts.scheme, "host": parts.hostname, "path": unquote(parts.path) or "/"}[name]
        if name in _URL_PARTS:
            _refuse(f"The attribute {name!r} of a URL")
        raise AttributeError(name)


class LostValue:
    """Stands in for an object. It has the attributes that were kept, and any other use of it is an error."""

    def __init__(self, description: str, kept: dict[str, Any]) -> None:
        self._description, self._kept = description, kept

    def __repr__(self) -> str:
        return self._description

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._kept:
            return Url(item) if type(item := self._kept[name]) is str and name == "url" else item
        if name == "json" and "text" in self._kept:
            return lambda **options: json.loads(self.text, **options)
        _refuse(f"The attribute {name!r} of {self._description}")

    def __bool__(self) -> bool:
        # A response of requests is false when its status is an error.
        return bool(self._kept.get("ok", True)) if self._kept else _refuse(self._description)

    def __getitem__(self, key: object) -> Any:
        return self._kept[key] if isinstance(key, str) and key in self._kept else _refuse(self._description)

    def __eq__(self, other: object) -> bool:
        return self is other or (other is not None and _refuse(self._description))

    def _unavailable(self, *_: object) -> NoReturn:
        _refuse(self._description)

    __iter__ = __len__ = __contains__ = __call__ = __int__ = __float__ = _unavailable
    __lt__ = __le__ = __gt__ = __ge__ = _unavailable
    __hash__ = object.__hash__
