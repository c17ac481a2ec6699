"""Loads the named statements in sql/. Each starts at a `-- name:` line and takes `$name` parameters."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import groupby
from secrets import token_urlsafe
from typing import Any, NamedTuple

import orjson

from forkflow.errors import InvalidArgument

DEFAULT_SCHEMA = "forkflow"
BATCH_CHARACTERS = 4 * 2**20  # a batch of values, sent or fetched, ends once it holds this many

# asyncpg spends longer on each element of an array than we do on a row, so these are sent as one text each.
_NUMERIC_ARRAY = re.compile(r"\$([a-z_]+)::((?:bigint|integer|boolean|float8)\[\])")
_TEXT_COLUMN = re.compile(r"unnest\(\$([a-z_]+)::text\[\]\)")
_SPLIT_COLUMN = r"unnest((string_to_array($\1::text, $boundary::text, $null_mark::text))[2:])"


class Statement(NamedTuple):
    text: str
    parameters: tuple[str, ...]
    numeric_arrays: frozenset[str]
    text_columns: frozenset[str]

    def arguments(self, given: Mapping[str, Any]) -> list[Any]:
        values = dict(given)
        for name in self.numeric_arrays:
            values[name] = "{" + orjson.dumps(values[name]).decode()[1:-1] + "}"
        if self.text_columns:
            # As in a MIME message, marks that nobody can guess are in no value.
            boundary, null_mark = values["boundary"], values["null_mark"] = token_urlsafe(9), token_urlsafe(9)
            for name in self.text_columns:
                values[name] = boundary.join(["", *[null_mark if each is None else each for each in values[name]]])
        return [values[name] for name in self.parameters]


@lru_cache(maxsize=1024)
def statement(name: str, schema: str, conditions: tuple[str, ...] = ()) -> Statement:
    """`{conditions}` stands for the named conditions of a filter, and any other `{name}` for that statement."""
    sources = _sources()
    where = " AND ".join(f"({sources[f'where_{field}']})" for field in conditions) or "true"
    text, replaced = f"{{{name}}}", 1
    while replaced:
        text, replaced = re.subn(r"\{([a-z_]+)\}", lambda found: ({"conditions": where} | sources)[found[1]], text)
    numeric_arrays = frozenset(name for name, _ in _NUMERIC_ARRAY.findall(text))
    text_columns = frozenset(_TEXT_COLUMN.findall(text))
    text = _TEXT_COLUMN.sub(_SPLIT_COLUMN, _NUMERIC_ARRAY.sub(r"$\1::text::\2", text))
    parameters = tuple(dict.fromkeys(re.findall(r"\$([a-z_]+)", text)))
    text = re.sub(r"\$([a-z_]+)", lambda found: f"${parameters.index(found[1]) + 1}", text)
    return Statement(in_schema(text, schema), parameters, numeric_arrays, text_columns)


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
    arrays = zip(names, zip(*rows, strict=True), strict=False)
    # unnest pads a short array with NULLs, so a column that holds nothing else needn't be sent.
    return dict.fromkeys(names, ()) | {
        name: array for name, array in arrays if array[0] is not None or array.count(None) < len(array)
    }


def multirange(numbers: Iterable[int]) -> str:
    """Ascending numbers as an int8multirange."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return "{" + ",".join(f"[{run[0]},{run[-1]}]" for run in runs) + "}"


@cache
def _sources() -> dict[str, str]:
    sources = {}
    for file in (files(__package__) / "sql").iterdir():
        _, *parts = re.split(r"^-- name: (\w+)$", file.read_text("utf-8"), flags=re.MULTILINE)
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            sources[name] = re.sub(r"--.*", "", text).strip().removesuffix(";")
    return sources
