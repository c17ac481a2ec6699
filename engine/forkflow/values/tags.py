"""How values that JSON lacks are spelled: as an object with one `$` key, such as `{"$decimal": "1.50"}`.

A user's own dict never has a `$` key in storage, because a dict with such a key, or with one that
isn't a string, is spelled `{"$dict": {...}}` with each key as JSON text.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv4Network,
    IPv6Address,
    IPv6Interface,
    IPv6Network,
    ip_address,
    ip_interface,
    ip_network,
)
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, TypeAlias, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import orjson

from forkflow.values.encryption import ENCRYPTED, MASKED, SECRET, decrypt
from forkflow.values.secrets import Masked, decrypt_secret, wrap

Tree: TypeAlias = Any  # what orjson reads and writes
Clock = TypeVar("Clock", datetime, time)

DICT = "$dict"
ENUM = "$enum"  # [class name, value], where the value alone would be ambiguous
CLASS = "$class"  # beside a record's fields, where they alone would be ambiguous
UNSET = "$unset"  # beside a pydantic model's fields: those that were left at their default
BASES = "$bases"  # beside a class's name: the classes with fields that it extends
SERIALIZED = "$serialized"  # beside a pydantic model's fields: those that are stored as their serializers gave them
ENUMS = "$enums"  # beside the arguments of an input: see enum_names.py
MARKS = frozenset({CLASS, UNSET, BASES, SERIALIZED, ENUMS})


class BadValue(Exception):
    """A part of a value can't be stored or loaded. Each container adds its step to the path."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str] = []

    def under(self, key: object) -> "BadValue":
        self.path.append(f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r:.40}]")
        return self

    def describe(self, root: str) -> str:
        return f"{root}{''.join(reversed(self.path)):.300} {self.problem}"


def load_at(key: object, load: Callable[[Any], Any], tree: Tree) -> Any:
    try:
        return load(tree)
    except BadValue as bad:
        raise bad.under(key) from bad.__cause__


def a_type(value: object) -> str:
    return with_article(type(value).__name__)


def with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def spell_clock(moment: datetime | time) -> str:
    """ISO 8601, followed by what that can't say: `[zone]`, and `*` for the repeat of an hour."""
    text = moment.isoformat()
    zone = moment.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        text += f"[{zone.key}]"
    elif zone is not None and zone.utcoffset(None) is None:
        if isinstance(moment, datetime) and (offset := moment.utcoffset()) is not None:
            return spell_clock(_in_standard_zone(moment, offset))
        raise BadValue(f"has a {type(zone).__name__} time zone. Use zoneinfo.ZoneInfo or datetime.timezone")
    return text + "*" * moment.fold


def _in_standard_zone(moment: datetime, offset: timedelta) -> datetime:
    """The same instant and wall time. pytz and dateutil say which zone they mean, and the rest become an offset."""
    fixed = moment.replace(tzinfo=timezone(offset), fold=0)
    key = getattr(moment.tzinfo, "zone", None) or getattr(moment.tzinfo, "_filename", "")
    with suppress(LookupError, ValueError, OSError, OverflowError):
        if (zoned := fixed.astimezone(ZoneInfo(str(key).rpartition("zoneinfo/")[2]))).utcoffset() == offset:
            return zoned
    return fixed


def _read_clock(kind: type[Clock], text: str) -> Clock:
    iso, _, zone = text.removesuffix("*").removesuffix("]").partition("[")
    moment = kind.fromisoformat(iso)
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=text.endswith("*"))


def _spell_integer(number: int) -> str:
    # Python refuses to convert more than 4,300 decimal digits.
    return str(number) if number.bit_length() < 2000 else hex(number)


# For each type: its tag, how to spell it, how to read it. An int, float or str is tagged only when JSON
# or PostgreSQL would change it.
SCALARS: dict[type, tuple[str, Callable[[Any], Tree], Callable[[Tree], Any]]] = {
    int: ("$int", _spell_integer, lambda text: int(text, 0)),
    float: ("$float", repr, float),
    str: (
        "$str",
        lambda text: text.encode("unicode_escape").decode(),
        lambda text: text.encode().decode("unicode_escape"),
    ),
    bytes: ("$bytes", lambda data: b64encode(data).decode(), b64decode),
    Decimal: ("$decimal", str, Decimal),
    UUID: ("$uuid", str, UUID),
    date: ("$date", date.isoformat, date.fromisoformat),
    time: ("$time", spell_clock, lambda text: _read_clock(time, text)),
    datetime: ("$datetime", spell_clock, lambda text: _read_clock(datetime, text)),
    timedelta: (
        "$timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: timedelta(*parts),
    ),
}
# Types whose text says all of them, with each one's tag and reader.
TEXTS: dict[type, tuple[str, Callable[[str], Any]]] = {
    type(Path()): ("$path", Path),
    PurePosixPath: ("$posix_path", PurePosixPath),
    PureWindowsPath: ("$windows_path", PureWindowsPath),
    Fraction: ("$fraction", Fraction),
    complex: ("$complex", complex),
    **dict.fromkeys((IPv4Address, IPv6Address), ("$ip_address", ip_address)),
    **dict.fromkeys((IPv4Network, IPv6Network), ("$ip_network", ip_network)),
    **dict.fromkeys((IPv4Interface, IPv6Interface), ("$ip_interface", ip_interface)),
}
COLLECTIONS: dict[type, str] = {tuple: "$tuple", set: "$set", frozenset: "$frozenset"}

_READERS: dict[str, Callable[[Tree], Any]] = {
    **{tag: read for tag, _, read in SCALARS.values()},
    **dict(TEXTS.values()),
    "$tuple": lambda items: tuple(map(untag, items)),
    "$set": lambda items: set(map(_untag_key, items)),
    "$frozenset": lambda items: frozenset(map(_untag_key, items)),
    DICT: lambda items: {_untag_key(orjson.loads(key)): untag(item) for key, item in items.items()},
    ENUM: lambda named: untag(named[1]),
    SECRET: lambda token: _untag_secret(*decrypt_secret(token)),
    ENCRYPTED: lambda token: untag(orjson.loads(decrypt(token))),
    MASKED: Masked,
    # Never stored. It is how a secret is typed on the command line.
    "$new_secret": lambda tree: _untag_secret("SecretStr" if type(tree) is str else "Secret", tree),
}


def tag_of(tree: Tree) -> str | None:
    if type(tree) is dict and len(tree) == 1 and (key := next(iter(tree))) in _READERS:
        return str(key)
    return None


def untag(tree: Tree) -> Any:
    """The value that `tree` spells, with records as dicts and enums as their values."""
    if type(tree) is list:
        return [untag(item) for item in tree]
    if type(tree) is not dict:
        return tree
    if tag := tag_of(tree):
        return _READERS[tag](tree[tag])
    return {key: untag(item) for key, item in tree.items() if key not in MARKS}


def _untag_secret(name: str, tree: Tree) -> Any:
    return wrap(name, untag(tree))


def _untag_key(tree: Tree) -> Any:
    """Without its class, a frozen record in a set or a key can't be a dict; it reads as its items."""
    return _hashable(untag(tree))


def _hashable(value: Any) -> Any:
    if type(value) is dict:
        value = tuple(value.items())
    return tuple(map(_hashable, value)) if type(value) in (tuple, list) else value
