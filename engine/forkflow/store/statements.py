"""Loads the named statements in sql/. Each starts at a `-- name:` line and takes `$name` parameters."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

from forkflow.errors import InvalidArgument

DEFAULT_SCHEMA = "forkflow"


class Statement(NamedTuple):
    text: str
    parameters: tuple[str, ...]


@lru_cache(maxsize=1024)
def statement(name: str, schema: str, conditions: tuple[str, ...] = ()) -> Statement:
    """`{conditions}` stands for the named conditions of a filter, and any other `{name}` for that statement."""
    sources = _sources()
    where = " AND ".join(f"({sources[f'where_{field}']})" for field in conditions) or "true"
    text = re.sub(r"\{(\w+)\}", lambda found: sources.get(found[1], where), sources[name])
    parameters = tuple(dict.fromkeys(re.findall(r"\$([a-z_]+)", text)))
    text = re.sub(r"\$([a-z_]+)", lambda found: f"${parameters.index(found[1]) + 1}", text)
    return Statement(in_schema(text, schema), parameters)


def in_schema(text: str, schema: str) -> str:
    return re.sub(r"\bforkflow(?=\.|$)", f'"{schema}"', text)


def check_schema(schema: object) -> str:
    if not isinstance(schema, str) or not re.fullmatch(r"(?!pg_)[\w-]{1,63}", schema, re.ASCII):
        raise InvalidArgument(
            f"The schema {schema!r} must be 1 to 63 letters, digits, _ or -, and can't start with pg_."
        )
    return schema


def columns(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, Any]:
    """Rows as one array for each name, which is how a statement takes many rows at once."""
    return dict.fromkeys(names, ()) | dict(zip(names, zip(*rows, strict=True), strict=False))


@cache
def _sources() -> dict[str, str]:
    sources = {}
    for file in (files(__package__) / "sql").iterdir():
        _, *parts = re.split(r"^-- name: (\w+)$", file.read_text("utf-8"), flags=re.MULTILINE)
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            sources[name] = re.sub(r"--.*", "", text).strip().removesuffix(";")
    return sources
