"""Figures: printed as they come, and saved as Markdown and JSON."""

import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Ratio(NamedTuple):
    """Of one column's median to the largest median among some others, in each row that has both."""

    heading: str
    of: str
    to: Sequence[str]

    def within(self, row: Mapping[str, list[float]]) -> float | None:
        base = max((statistics.median(row[column]) for column in self.to if column in row), default=0)
        return statistics.median(row[self.of]) / base if base and self.of in row else None


@dataclass
class Table:
    """The title names the unit. A cell holds one figure for each repeat."""

    title: str
    ratios: Sequence[Ratio]
    rows: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def add(self, row: str, column: str, *figures: float, quietly: bool = False) -> None:
        self.rows.setdefault(row, {}).setdefault(column, []).extend(figures)
        if not quietly:
            print(f"  {self.title} | {row} | {column}: {_cell(figures)}", flush=True)

    def as_markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        ratios = [ratio for ratio in self.ratios if any(map(ratio.within, self.rows.values()))]
        lines = [[self.title, *columns, *(ratio.heading for ratio in ratios)]]
        for name, row in self.rows.items():
            cells = [_cell(row[column]) if column in row else "" for column in columns]
            lines.append([name, *cells, *(_times(ratio.within(row)) for ratio in ratios)])
        heading, *body = (f"| {' | '.join(line)} |" for line in lines)
        return "\n".join([heading, "|---" * len(lines[0]) + "|", *body])

    def as_json(self) -> dict[str, Any]:
        return {
            name: {column: {"median": statistics.median(figures), "all": figures} for column, figures in row.items()}
            | {ratio.heading: value for ratio in self.ratios if (value := ratio.within(row))}
            for name, row in self.rows.items()
        }


def save(stem: Path, facts: dict[str, dict[str, Any]], tables: Sequence[Table], failures: dict[str, str]) -> str:
    """Writes both files, and returns the Markdown."""
    filled = [table for table in tables if table.rows]
    report = facts | {"tables": {table.title: table.as_json() for table in filled}, "failures": failures}
    stem.with_suffix(".json").write_text(json.dumps(report, indent=2) + "\n")

    notes = [
        f"- {topic}: {', '.join(f'{key} {value}' for key, value in each.items())}" for topic, each in facts.items()
    ]
    notes += [f"- The scenario {name} failed, so its figures are incomplete." for name in failures]
    legend = "Each figure is a median, with the least and the most in brackets."
    markdown = "\n\n".join([*(table.as_markdown() for table in filled), legend, "\n".join(notes)]) + "\n"
    stem.with_suffix(".md").write_text(markdown, encoding="utf-8")
    return markdown


def number(figure: float) -> str:
    return f"{figure:,.0f}" if abs(figure) >= 100 else f"{figure:.3g}"


def _cell(figures: Sequence[float]) -> str:
    median, least, most = (number(pick(figures)) for pick in (statistics.median, min, max))
    return median if least == most else f"{median} ({least}\N{EN DASH}{most})"


def _times(ratio: float | None) -> str:
    return f"{ratio:.{1 if ratio >= 2 else 2}f}\N{MULTIPLICATION SIGN}" if ratio else ""
