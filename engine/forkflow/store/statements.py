"""Loads the named statements in queries/. Each starts at a `-- name:` line, and may use:

$limit, $queue.name        a parameter, or an attribute of one
$runs::NewRun[]            a list of records, as a select list with a column for each field
$run::NewRun               one record, likewise
{Claim}, {Claim - trace}   the names of a record's fields, or of all but some
{NEVER}                    a constant
{is_ready}                 another statement
{conditions}               the conditions of a filter, each of them a statement `where_<field>`
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import groupby
from secrets import token_urlsafe
from typing import Any, NamedTuple, get_args, get_type_hints

import orjson

from forkflow.errors import InvalidArgument
from forkflow.limits import FORK_MARK, FORK_STEM_LENGTH
from forkflow.model.checkpoint import LIGHT_BYTES, OUTLINE, Checkpoint, Claim

DEFAULT_SCHEMA = "forkflow"
BATCH_CHARACTERS = 4 * 2**20  # a batch of values, sent or fetched, ends once it holds this many

RECORDS: dict[str, Any] = {"Checkpoint": Checkpoint, "Claim": Claim}  # each query adds those that it takes or gives

_CONSTANTS = {
    "FORK_MARK": f"'{FORK_MARK}'",
    "FORK_STEM_LENGTH": FORK_STEM_LENGTH,
    "LIGHT_BYTES": LIGHT_BYTES,
    "OUTLINE": ", ".join(Checkpoint._fields[:OUTLINE]),
    "MOST_SOLO_CRASHES": 3,
    # The schema's indexes and views have these two built in, so changing either takes a migration.
    "SUSPECT_CRASHES": 2,
    "NEVER": "'9999-01-01 UTC'",
}
_SQL_TYPES = {int: "bigint", float: "float8", bool: "boolean", str: "text"}

_NAME = r"\$([a-z_]+(?:\.[a-z_]+)?)"
_RECORD_LIST = re.compile(r"\$([a-z_]+)::([A-Z]\w+)\[\]")
_RECORD = re.compile(r"\$([a-z_]+)::([A-Z][a-z]\w+)")
# asyncpg spends longer on each element of an array than we do on a row, so these are sent as one text each.
_NUMERIC_ARRAY = re.compile(rf"{_NAME}::((?:bigint|integer|boolean|float8)\[\])")
# As a plain expression, such a text would be parsed again for each row that a scan tests.
_SEARCHED_ARRAY = re.compile(r"(?<=ANY \(|ALL \()(\$[a-z_.]+::text::(\w+\[\]))")
_TEXT_COLUMN = re.compile(rf"unnest\({_NAME}::text\[\]\)")
_SPLIT_COLUMN = r"unnest((string_to_array($\1::text, $boundary::text, $null_mark::text))[2:])"


class Statement(NamedTuple):
    text: str
    parameters: tuple[str, ...]
    record_lists: dict[str, tuple[str, ...]]  # each with the parameters that hold its columns
    attributes: dict[str, tuple[str, str]]  # each with its owner and its own name
    numeric_arrays: frozenset[str]
    text_columns: frozenset[str]

    def arguments(self, given: Mapping[str, Any]) -> list[Any]:
        values = dict(given)
        for name, columns in self.record_lists.items():
            values |= _transpose(columns, values[name])
        for name, (owner, attribute) in self.attributes.items():
            values[name] = getattr(values[owner], attribute)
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
    text = source(name, conditions)
    record_lists = {
        name: tuple(f"{name}.{field}" for field in RECORDS[record]._fields)
        for name, record in _RECORD_LIST.findall(text)
    }
    text = _RECORD_LIST.sub(lambda found: _columns(found[1], RECORDS[found[2]], "unnest({}[])"), text)
    text = _RECORD.sub(lambda found: _columns(found[1], RECORDS[found[2]], "{}"), text)
    numeric_arrays = frozenset(name for name, _ in _NUMERIC_ARRAY.findall(text))
    text_columns = frozenset(_TEXT_COLUMN.findall(text))
    text = _TEXT_COLUMN.sub(_SPLIT_COLUMN, _NUMERIC_ARRAY.sub(r"$\1::text::\2", text))
    text = _SEARCHED_ARRAY.sub(r"(SELECT \1)::\2", text)
    parameters = tuple(dict.fromkeys(re.findall(_NAME, text)))
    dotted = {name: name.partition(".")[::2] for name in parameters if "." in name}
    attributes = {name: parts for name, parts in dotted.items() if parts[0] not in record_lists}
    text = re.sub(_NAME, lambda found: f"${parameters.index(found[1]) + 1}", text)
    return Statement(in_schema(text, schema), parameters, record_lists, attributes, numeric_arrays, text_columns)


def source(name: str, conditions: tuple[str, ...] = ()) -> str:
    """A statement's text with everything in braces filled in."""

    def fill(found: re.Match[str]) -> str:
        name, *left_out = found[1].split(" - ")
        if name == "conditions":
            return " AND ".join(f"({source(f'where_{field}')})" for field in conditions) or "true"
        if name in RECORDS:
            return ", ".join(field for field in RECORDS[name].__match_args__ if field not in left_out)
        return str(_CONSTANTS[name]) if name.isupper() else source(name, conditions)

    return re.sub(r"\{(\w+(?: - \w+)*)\}", fill, sources()[name])


@cache
def sources() -> dict[str, str]:
    found = {}
    for file in (files(__package__) / "queries").iterdir():
        if file.name.endswith(".sql"):
            _, *parts = re.split(r"^-- name: (\w+)$", file.read_text("utf-8"), flags=re.MULTILINE)
            for name, text in zip(parts[::2], parts[1::2], strict=True):
                found[name] = re.sub(r"--.*", "", text).strip().removesuffix(";")
    return found


def in_schema(text: str, schema: str) -> str:
    return re.sub(r"\bforkflow(?=\.|$)", f'"{schema}"', text)


def check_schema(schema: object) -> str:
    if not isinstance(schema, str) or not re.fullmatch(r"(?!pg_)[\w-]{1,63}", schema, re.ASCII):
        raise InvalidArgument(
            f"The schema {schema!r} must be 1 to 63 letters, digits, _ or -, and can't start with pg_."
        )
    return schema


def multirange(numbers: Iterable[int]) -> str:
    """Ascending numbers as an int8multirange."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return "{" + ",".join(f"[{run[0]},{run[-1]}]" for run in runs) + "}"


def _columns(name: str, record: Any, form: str) -> str:
    types = {field: _SQL_TYPES[(get_args(hint) or [hint])[0]] for field, hint in get_type_hints(record).items()}
    return ", ".join(form.format(f"${name}.{field}::{sql_type}") + f" AS {field}" for field, sql_type in types.items())


def _transpose(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, Any]:
    arrays = zip(columns, zip(*rows, strict=True), strict=False)
    # unnest pads a short array with NULLs, so a column that holds nothing else needn't be sent.
    return dict.fromkeys(columns, ()) | {
        name: array for name, array in arrays if array[0] is not None or array.count(None) < len(array)
    }
