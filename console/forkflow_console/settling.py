"""Settles effects in doubt by a provider's export, which says which of them took effect."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from forkflow import Doubt, Filter, Status
from forkflow_console.planning import Order
from forkflow_console.text import FieldError, format_count, nearest, read_field
from forkflow_console.text.differences import fields_of
from forkflow_console.text.tables import Row, Table, read_table

KEY, KEY_COLUMN = "idempotency_key", "idempotency key"
_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Reading:
    """How to read the export, as it was typed. Errors name these fields."""

    step: str | None = None
    key_column: str | None = None
    match: str | None = None  # what that column holds: the idempotency key, or else an argument
    where: Sequence[str] = ()  # column=value
    every_row: bool = False
    result: Sequence[str] = ()  # a column, or field=column
    no_result: bool = False
    rerun_missing: bool = False


@dataclass(frozen=True)
class Settlement:
    step: str
    results: dict[str, dict[str, Any]]  # by workflow id and position
    to_rerun: list[str]  # workflow ids
    notes: list[str]  # they account for every effect

    def order(self, options: dict[str, Any]) -> Order:
        filter = Filter(ids=[*self.results, *self.to_rerun], status=[Status.ERROR, Status.CANCELLED])
        if self.to_rerun:
            return Order(filter, options | {"rerun": [self.step]})
        results = {id: {int(position): value for position, value in each.items()} for id, each in self.results.items()}
        return Order(filter, options | {"results": results})


def settle(doubts: list[Doubt], export: bytes, reading: Reading) -> Settlement:
    """Either the effects that the export shows are given results, or those that it lacks run again. Never both."""
    step = _step(doubts, reading.step)
    doubts = [doubt for doubt in doubts if doubt.step == step]
    column, match = reading.key_column or KEY_COLUMN, reading.match or KEY
    table = read_field("export", lambda data: read_table(data, column), export)
    index, rows = read_field("key_column", table.index, column), defaultdict(list)
    for row in table.rows:
        # A key means the same in any letter case. Another value may not.
        rows[row.cells[index].lower() if match == KEY else row.cells[index]].append(row)
    if match == KEY and not any(map(_UUID.fullmatch, rows)):
        raise FieldError("key_column", f"No cell of the column {column!r} holds one of Forkflow's idempotency keys.")
    keys = [_key(doubt, match) for doubt in doubts]
    if reading.rerun_missing:
        return _missing(step, doubts, table, rows.get("", []), reading)
    judge, sharing, outcomes = _Judge(table, reading), Counter(keys), Counter[str]()
    results: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for doubt, key in zip(doubts, keys, strict=True):
        outcome, result = judge(rows.get(key, []) if key else [])
        if outcome == _FOUND and sharing[key] > 1:
            outcome = f"left in doubt: several effects have the same {match}"
        elif outcome == _FOUND and doubt.position is None:
            outcome = "left in doubt: the workflow has made another call in its place"
        elif outcome == _FOUND:
            results[doubt.workflow_id][str(doubt.position)] = result
        outcomes[outcome] += 1
    return Settlement(step, dict(results), [], _notes(step, outcomes))


_FOUND = "in the export, and will count as done"


class _Judge:
    """Says whether the rows with one key show that it took effect, and with which result."""

    def __init__(self, table: Table, reading: Reading) -> None:
        columns = f"The columns are: {', '.join(table.header[:30])}."
        if bool(reading.where) == reading.every_row:
            problem = "Say which rows took effect, as in status=succeeded, or else that every row did."
            raise FieldError("where", f"{problem} {columns}")
        if bool(reading.result) == reading.no_result:
            problem = "Name the column that holds the step's result, or else say that the step returns nothing."
            raise FieldError("result", f"{problem} {columns}")
        self._wanted: defaultdict[int, set[str]] = defaultdict(set)
        for text in reading.where:
            name, equals, value = text.partition("=")
            if not equals:
                raise FieldError("where", f"{text!r} should be column=value.")
            self._wanted[read_field("where", table.index, name)].add(value.strip().casefold())
        pairs = [text.rpartition("=") for text in reading.result]
        self._fields = {name.strip(): read_field("result", table.index, column) for name, _, column in pairs}
        if len(pairs) > 1 and ("" in self._fields or len(self._fields) < len(pairs)):
            raise FieldError("result", "Several columns need a field each, as in id=Charge and cents=Amount.")

    def __call__(self, rows: list[Row]) -> tuple[str, Any]:
        if not rows:
            return "left in doubt: not in the export", None
        wanted = [row for row in rows if all(row.cells[at].casefold() in each for at, each in self._wanted.items())]
        if not wanted:
            return f"left in doubt: the export says {', '.join(repr(rows[0].cells[at]) for at in self._wanted)}", None
        first, *others = ({name: row.cells[at] for name, at in self._fields.items()} for row in wanted)
        if any(other != first for other in others):
            return "left in doubt: several rows give different results", None
        if not all(first.values()):
            return "left in doubt: the result's cell is empty", None
        return _FOUND, first.get("", first or None)  # as text, which a worker converts to the annotated type


def _missing(step: str, doubts: list[Doubt], table: Table, keyless: list[Row], reading: Reading) -> Settlement:
    if reading.match not in (None, KEY):
        raise FieldError("match", "Only an idempotency key can show that an effect is missing from the export.")
    if reading.where or reading.result:
        raise FieldError("where" if reading.where else "result", "It has no meaning for effects that the export lacks.")
    # Anywhere in any cell, since a key that is overlooked would repeat its effect.
    keys = {key[0] for row in table.rows for key in _UUID.finditer(" ".join(row.cells).lower())}
    seen = {doubt.workflow_id for doubt in doubts if doubt.idempotency_key in keys}
    outcomes = Counter(
        "left in doubt: in the export" if doubt.workflow_id in seen else "not in the export, and will run again"
        for doubt in doubts
    )
    notes = _notes(step, outcomes)
    if keyless:
        notes.append(f"{format_count(len(keyless), 'row')} had no key, first at line {keyless[0].line}. Check those.")
    return Settlement(
        step, {}, list({doubt.workflow_id: None for doubt in doubts if doubt.workflow_id not in seen}), notes
    )


def _step(doubts: list[Doubt], named: str | None) -> str:
    steps = sorted({doubt.step for doubt in doubts})
    if named in steps or (named is None and len(steps) == 1):
        return named or steps[0]
    raise FieldError("step", f"Choose one of: {', '.join(steps)}." if steps else "No effect is in doubt.")


def _key(doubt: Doubt, match: str) -> str:
    values = fields_of(doubt.arguments) | {KEY: doubt.idempotency_key, "workflow_id": doubt.workflow_id}
    if match not in values:
        hint = nearest(match, values) or f"The choices are: {', '.join(list(values)[-30:])}."
        raise FieldError("match", f"The effect in {doubt.workflow_id!r} has no argument {match!r}. {hint}")
    return str(values[match])


def _notes(step: str, outcomes: Counter[str]) -> list[str]:
    return [f"{count:,} of {step} {outcome}." for outcome, count in outcomes.most_common()]
