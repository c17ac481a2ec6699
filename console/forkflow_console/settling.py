"""Settles effects in doubt by a provider's export, which says which of them took effect."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from forkflow import Client, Doubt, Filter, Status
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
    has_several: bool = False  # some of those have several calls to run again

    def order(self, options: dict[str, Any]) -> Order:
        filter = Filter(ids=self.to_rerun or list(self.results), status=[Status.ERROR, Status.CANCELLED])
        results = {id: {int(position): value for position, value in each.items()} for id, each in self.results.items()}
        answers = {"results": results, "rerun_doubts" if self.has_several else "rerun": self.to_rerun and [self.step]}
        return Order(filter, options | {name: answer for name, answer in answers.items() if answer})


class _Finding(NamedTuple):
    doubt: Doubt
    outcome: str
    result: Any = None


_FOUND, _MISSING = "in the export, and will count as done", "not in the export, and will run again"


async def settle_matches(client: Client, filter: Filter, export: bytes, reading: Reading) -> Settlement:
    """Settles the effects in doubt of the filter's matches."""
    doubts = await client.doubts(filter)
    settlement = settle(doubts, export, reading)
    if not settlement.has_several:
        return settlement
    parents = {id for id in settlement.to_rerun if await client.count(Filter(parent=id), at_most=1)}
    return settle(doubts, export, reading, parents) if parents else settlement


def settle(doubts: list[Doubt], export: bytes, reading: Reading, parents: Collection[str] = ()) -> Settlement:
    """Takes the workflows whose calls the export all shows, or with `rerun_missing` those with a call that it lacks.

    `parents` are the workflows that have children.
    """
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
    if reading.rerun_missing and match != KEY:
        raise FieldError("match", "Only an idempotency key can show that an effect is missing from the export.")
    by_workflow = defaultdict(list)
    for finding in _findings(doubts, table, rows, reading):
        by_workflow[finding.doubt.workflow_id].append(finding)
    settlement = _by_whole_workflows(step, by_workflow, reading.rerun_missing, parents)
    if reading.rerun_missing and (keyless := rows.get("")):
        count = format_count(len(keyless), "row")
        settlement.notes.append(f"{count} had no key, first at line {keyless[0].line}. Check those.")
    return settlement


def _findings(doubts: list[Doubt], table: Table, rows: dict[str, list[Row]], reading: Reading) -> Iterator[_Finding]:
    match = reading.match or KEY
    keys = [_key(doubt, match) for doubt in doubts]
    reads_results = reading.where or reading.every_row or reading.result or reading.no_result
    judge, sharing = _Judge(table, reading) if reads_results or not reading.rerun_missing else None, Counter(keys)
    # Anywhere in any cell, since a key that is overlooked would repeat its effect.
    mentioned = {key[0] for row in table.rows for key in _UUID.finditer(" ".join(row.cells).lower())}
    for doubt, key in zip(doubts, keys, strict=True):
        result = None
        if judge and key and key in rows:
            outcome, result = judge(rows[key])
        elif key in mentioned:
            outcome = "left in doubt: in the export"
        else:
            outcome = _MISSING if reading.rerun_missing else "left in doubt: not in the export"
        if outcome == _FOUND and sharing[key] > 1:
            outcome = f"left in doubt: several effects have the same {match}"
        elif outcome == _FOUND and doubt.position is None:
            outcome = "left in doubt: the workflow has made another call in its place"
        yield _Finding(doubt, outcome, result)


def _by_whole_workflows(
    step: str, by_workflow: dict[str, list[_Finding]], reruns: bool, parents: Collection[str]
) -> Settlement:
    """One fork must answer for all the calls that its workflow has in doubt."""
    missing = {
        id: sum(each.outcome == _MISSING for each in findings)
        for id, findings in by_workflow.items()
        if all(each.outcome in (_FOUND, _MISSING) for each in findings)
    }
    has_several = any(count > 1 for id, count in missing.items() if id not in parents)
    results: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    outcomes, to_rerun = Counter[str](), []
    for id, findings in by_workflow.items():
        obstacle = None
        if id not in missing:
            obstacle = "so is another call of its workflow. One run can both give results and rerun what is missing"
        elif reruns and not missing[id]:
            obstacle = "in the export"  # where no call is left in doubt, `rerun` could repeat one that succeeded
        elif has_several and id in parents:
            obstacle = "its workflow has children, and is left for the next run"  # `rerun_doubts` reaches theirs
        elif reruns:
            to_rerun.append(id)
        for doubt, outcome, result in findings:
            outcomes[f"left in doubt: {obstacle}" if obstacle and outcome in (_FOUND, _MISSING) else outcome] += 1
            if outcome == _FOUND and not obstacle:
                results[id][str(doubt.position)] = result
    notes = [f"{count:,} of {step} {outcome}." for outcome, count in outcomes.most_common()]
    return Settlement(step, dict(results), to_rerun, notes, has_several)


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
        wanted = [row for row in rows if all(row.cells[at].casefold() in each for at, each in self._wanted.items())]
        if not wanted:
            return f"left in doubt: the export says {', '.join(repr(rows[0].cells[at]) for at in self._wanted)}", None
        first, *others = ({name: row.cells[at] for name, at in self._fields.items()} for row in wanted)
        if any(other != first for other in others):
            return "left in doubt: several rows give different results", None
        if not all(first.values()):
            return "left in doubt: the result's cell is empty", None
        return _FOUND, first.get("", first or None)  # as text, which a worker converts to the annotated type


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
