"""Classes that are stored as another type: those that the application registers, and variants of supported types.

A variant is a subclass or a library's own version of a supported type, such as asyncpg's UUID or an OrderedDict.
It comes back as the supported type, or as itself where the annotation names it.
"""

import re
from collections import UserList, UserString, defaultdict, deque
from collections.abc import Callable, Mapping, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

from forkflow.errors import DefinitionError
from forkflow.values.tags import COLLECTIONS, SCALARS, TEXTS, BadValue, a_type

T = TypeVar("T")

_QUOTED_URL = re.compile(r"(?:[\w!#$&'()*+,./:;=?@\[\]~-]|%[0-9A-Fa-f]{2})*", re.ASCII)

_SUPPORTED = frozenset({*SCALARS, *COLLECTIONS, list, dict, bool, type(None), object})
_CLOCK = ("hour", "minute", "second", "microsecond", "tzinfo")
_DAY = ("year", "month", "day")


class Conversion(NamedTuple):
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any] | None  # None if the class can't be built again
    base: type | None = None  # the supported type of a variant


_registered: dict[type, Conversion] = {}
_caches: list[Any] = []


def register_type(cls: type[T], *, dump: Callable[[T], Any], load: Callable[[Any], T]) -> None:
    """Let values of a class, and of its subclasses, be stored wherever an annotation names it.

    Register it in every process that handles it, before a worker starts.

    Args:
        cls: The class.
        dump: Turns an instance into plain data. It must give the same data for equal instances.
        load: Does the reverse.

    Raises:
        DefinitionError: Forkflow already stores this class.

    Example:
        ```python
        forkflow.register_type(Money, dump=str, load=Money.parse)
        ```
    """
    if not isinstance(cls, type) or not callable(dump) or not callable(load):
        raise DefinitionError("Write register_type(Money, dump=str, load=Money.parse), with a class and two functions.")
    if cls in _SUPPORTED:
        raise DefinitionError(f"Forkflow already stores {cls.__name__}. Register a class of your own.")
    _registered[cls] = Conversion(dump, load)
    for cache in _caches:
        cache.cache_clear()


def cached_by_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Caches an answer that a registration may change."""
    _caches.append(cached := lru_cache(maxsize=4096)(function))
    return cached


@cached_by_class
def registration_of(cls: type) -> Conversion | None:
    return next((_registered[base] for base in cls.__mro__ if base in _registered), None) or built_in_conversion(cls)


def built_in_conversion(cls: type) -> Conversion | None:
    """For immutable classes that are stored as text, as if the application had registered them."""
    if cls is ZoneInfo:
        return Conversion(_zone_name, cls)
    if is_from(cls, "yarl", "URL"):
        return Conversion(str, partial(_yarl_url, cls))
    return Conversion(str, cls) if is_from(cls, "httpx", "URL") else None


def _yarl_url(cls: Any, text: str) -> Any:
    """yarl would respell the escapes in text that is quoted already, and so break a signed URL."""
    return cls(text, encoded=bool(_QUOTED_URL.fullmatch(text)))


def _zone_name(zone: ZoneInfo) -> str:
    if zone.key is None:
        raise BadValue("is a time zone that was read from a file, and has no name")
    return zone.key


def convert(function: Callable[[Any], Any], value: Any, cls: type) -> Any:
    """Call one half of a conversion, which may be the application's code."""
    try:
        return function(value)
    except BadValue:
        raise
    except Exception as error:
        raise BadValue(f"couldn't be converted to or from {cls.__name__}: {error}") from error


def _parts(value: Any, names: tuple[str, ...]) -> list[Any]:
    return [getattr(value, name) for name in names]


def _check_precision(value: Any) -> None:
    if value != value:
        raise BadValue("is NaT, which isn't a time. Use None")
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise BadValue("has nanoseconds, which would be lost. Round it to microseconds")


def _datetime(value: Any, cls: Any = datetime) -> Any:
    _check_precision(value)
    *parts, zone = _parts(value, _DAY + _CLOCK)
    return cls(*parts, tzinfo=zone, fold=value.fold)


def _timedelta(value: Any, cls: Any = timedelta) -> Any:
    _check_precision(value)
    if getattr(value, "months", 0) or getattr(value, "years", 0):
        raise BadValue("counts months or years, which have no fixed length. Use days")
    span = timedelta.__pos__(value)  # pendulum gives `seconds` another meaning
    return cls(days=span.days, seconds=span.seconds, microseconds=span.microseconds)


def _mapping(value: Any) -> dict[Any, Any]:
    pairs = list(value.items())
    if len(mapping := dict(pairs)) < len(pairs):
        raise BadValue(f"is {a_type(value)} with a repeated key, so a value would be lost. Rename one, or use a list")
    return mapping


def _numpy_scalar(value: Any) -> Any:
    if value.dtype.kind in "mM":
        rounded = value.astype(f"{value.dtype.kind}8[us]")
        if rounded != value:
            raise BadValue("is NaT or has nanoseconds. Use None, or round it to microseconds")
        value = value if type(value.item()) is date else rounded
    if type(item := value.item()) is type(value):
        raise BadValue("has more precision than a float. Convert it to a float or a Decimal")
    return item


# For each supported type: the classes that are its variants, and how to get it from one. The first match counts.
_VARIANTS: list[tuple[type, Any, Callable[[Any], Any]]] = [
    (str, str, str.__str__),
    (str, UserString, str),
    (int, int, int.__int__),
    (float, float, float.__float__),
    (bytes, (bytes, bytearray, memoryview), bytes),
    (Decimal, Decimal, Decimal),
    (UUID, UUID, lambda value: UUID(int=value.int)),
    (dict, Mapping, _mapping),
    (tuple, tuple, tuple),
    (list, (list, deque, UserList, ValuesView, range, type({}.keys()), type({}.items())), list),
    (frozenset, frozenset, frozenset),
    (set, Set, set),
]
# These are built from their parts, in either direction.
_TIMES: dict[type, Callable[..., Any]] = {
    datetime: _datetime,
    date: lambda value, cls=date: cls(*_parts(value, _DAY)),
    time: lambda value, cls=time: cls(*_parts(value, _CLOCK), fold=value.fold),
    timedelta: _timedelta,
}


def is_from(cls: type, package: str, name: str) -> bool:
    """By name, so that no library is imported."""
    return any(base.__name__ == name and base.__module__.partition(".")[0] == package for base in cls.__mro__)


def _find_variant(cls: Any) -> Conversion | None:
    if cls in _SUPPORTED or cls in TEXTS:
        return None
    if is_from(cls, "numpy", "generic"):
        return Conversion(_numpy_scalar, cls, object)
    if is_from(cls, "asyncpg", "Record"):
        return Conversion(_mapping, None, dict)
    if is_from(cls, "sqlalchemy", "Row"):
        return Conversion(tuple, None, tuple)
    if is_from(cls, "stripe", "StripeObject") and not issubclass(cls, dict):
        return Conversion(cls.to_dict, lambda fields: cls.construct_from(fields, None), dict)  # with no API key
    if is_from(cls, "pydantic", "_BaseUrl") or is_from(cls, "pydantic", "_BaseMultiHostUrl"):
        return Conversion(str, cls, str)
    if is_from(cls, "asyncpg", "UUID"):
        return Conversion(lambda value: UUID(int=value.int), lambda value: cls(value.bytes), UUID)
    if base := next((base for base in _TIMES if issubclass(cls, base)), None):
        build = _TIMES[base]
        return Conversion(build, lambda value: build(value, cls), base)
    for base, classes, dump in _VARIANTS:
        if issubclass(cls, classes):
            return Conversion(dump, _builder(cls), base)
    return None


variant_of: Callable[[Any], Conversion | None] = lru_cache(maxsize=4096)(_find_variant)


def _builder(cls: Any) -> Callable[[Any], Any] | None:
    if issubclass(cls, defaultdict):
        return lambda items: cls(None, items)
    if issubclass(cls, UUID):
        return lambda value: cls(int=value.int)
    return None if issubclass(cls, range | ValuesView) else cls


def settings_of(value: Any) -> tuple[Any, Any]:
    """What a standard container holds beside its items."""
    return getattr(value, "maxlen", None), getattr(value, "default_factory", None)
