"""What waits at a hold, summarised by field and as a table to download."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from forkflow import HeldCall, Masked, to_json
from forkflow_console.text.differences import ABSENT, differs, fields_of

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass
class FieldSummary:
    """One field of the held calls' arguments. The figures are None unless it holds numbers."""

    name: str
    calls: int = 0
    changed: int = 0  # among those whose source made the call
    is_encrypted: bool = False  # so it can't be compared
    least: Decimal | None = None
    most: Decimal | None = None
    total: Decimal | None = None
    source_total: Decimal | None = None
    example: tuple[str, str, str] | None = None  # of a change: the workflow's id, and the value before and after

    def add(self, id: str, before: Any, now: Any, *, has_source: bool) -> None:
        self.calls += now is not ABSENT
        if isinstance(now, Masked):
            self.is_encrypted = True
        elif has_source and differs(before, now):
            self.changed += 1
            self.example = self.example or (id, _spell(before), _spell(now))
        if (amount := _amount(now)) is not None:
            self.least = amount if self.least is None else min(self.least, amount)
            self.most = amount if self.most is None else max(self.most, amount)
            self.total = (self.total or 0) + amount
        if (amount := _amount(before)) is not None:
            self.source_total = (self.source_total or 0) + amount


@dataclass
class HoldSummary:
    calls: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)  # by `comparison`
    fields: list[FieldSummary] = field(default_factory=list)


def comparison(call: HeldCall) -> str:
    if call.arguments is None:
        return "not an effect"
    if call.has_happened:
        return "happened already"
    if call.source_arguments is None:
        return "not called by its source"
    before, now = _both(call)
    changed = [now.get(name) for name in now | before if differs(before.get(name, ABSENT), now.get(name, ABSENT))]
    if changed and all(isinstance(value, Masked) for value in changed):
        return "same but for what is encrypted"
    return "changed" if changed else "same as its source"


def summarise(calls: Sequence[HeldCall]) -> HoldSummary:
    summaries: dict[str, FieldSummary] = {}
    for call in calls:
        before, now = _both(call)
        for name in now | before:
            summary = summaries.get(name) or summaries.setdefault(name, FieldSummary(name))
            values = before.get(name, ABSENT), now.get(name, ABSENT)
            summary.add(call.workflow_id, *values, has_source=call.source_arguments is not None)
    changed_first = sorted(summaries.values(), key=lambda each: not each.changed)
    return HoldSummary(len(calls), Counter(map(comparison, calls)), changed_first)


def as_csv(calls: Sequence[HeldCall]) -> bytes:
    """A row for each call, with each field beside its source's. The byte-order mark tells Excel that it is UTF-8."""
    sides = [_both(call) for call in calls]
    names = list(dict.fromkeys(name for before, now in sides for name in now | before))
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    columns = [each for name in names for each in (name, f"{name} (source)")]
    writer.writerow(map(_cell, ["workflow id", "source id", "step", "comparison", *columns]))
    for call, (before, now) in zip(calls, sides, strict=True):
        values = [side.get(name, ABSENT) for name in names for side in (now, before)]
        writer.writerow(map(_cell, [call.workflow_id, call.source_id or "", call.step, comparison(call), *values]))
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _both(call: HeldCall) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of the source's arguments, and those of the held call's."""
    before, now = call.source_arguments, call.arguments
    return fields_of(before) if before else {}, fields_of(now) if now else {}


def _amount(value: Any) -> Decimal | None:
    amount = Decimal(str(value)) if type(value) in (int, float, Decimal) else None
    return amount if amount is not None and amount.is_finite() else None


def _spell(value: Any) -> str:
    return "not given" if value is ABSENT else to_json(value)


def _cell(value: Any) -> str:
    """A spreadsheet would run text that looks like a formula, so an apostrophe marks that as text."""
    if value is ABSENT:
        return ""
    if _amount(value) is not None:
        return str(value)
    text = to_json(value) if value is None or isinstance(value, bool | dict | list) else str(value)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS) else text
