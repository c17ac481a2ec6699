"""What waits at a hold."""

from collections.abc import Iterable
from decimal import Decimal

from forkflow_console.holds import FieldSummary, HoldSummary
from forkflow_console.terminal.screen import Part, Screen
from forkflow_console.text import format_count, shorten

_MOST_FIELDS = 50
_FIGURES = ["CALLS", "CHANGED", "LEAST", "MOST", "TOTAL", "SOURCES' TOTAL"]


def show_hold(screen: Screen, summary: HoldSummary) -> None:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in summary.outcomes.most_common())
    screen.say((f"{format_count(summary.calls, 'call')} at the hold", "bold"), f": {outcomes}." if outcomes else ".")
    if summary.fields:
        screen.say()
        rows: Iterable[list[Part]] = (
            [
                each.name,
                f"{each.calls:,}",
                ("encrypted" if each.is_encrypted else f"{each.changed:,}", "yellow" if each.changed else ""),
                *map(_figure, (each.least, each.most, each.total, each.source_total)),
                _example(each),
            ]
            for each in summary.fields[:_MOST_FIELDS]
        )
        screen.table(["FIELD", *_FIGURES, "SUCH AS"], rows, right=_FIGURES, clip=True, indent=2)
    if rest := summary.fields[_MOST_FIELDS:]:
        screen.say((f"and {len(rest):,} more, which --csv holds", "dim"), indent=2)


def _figure(amount: Decimal | None) -> str:
    return "" if amount is None else f"{amount:,}"


def _example(field: FieldSummary) -> str:
    id, before, after = field.example or ("", "", "")
    return id and f"{shorten(before, 60)} → {shorten(after, 60)} in {id}"
