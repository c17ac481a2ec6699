"""Results as tables for people and as JSON for programs."""

from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.engines import SUBJECT
from benchmarks.results import Results, Series
from benchmarks.scenarios import Phase

NOTE = """\
Rates are workflows per second: the median of the repeats, beside the slowest and the fastest.
Counts differ by engine and setting, so that slow ones finish and fast ones run long enough to time.
"vs libraries" compares with the peers' Python libraries; "vs any way" also counts their SQL functions called by hand.
Recover is fork plus running the forks to their end. Only ratios within one run are comparable."""

# A pipe or a file gets whole lines rather than an 80-column wrap.
PIPE_WIDTH = 200


def print_tables(results: Results, environment: dict[str, Any]) -> None:
    others = _table("Other settings tried")
    best = _table("Each engine at its best", "vs libraries", "vs any way")
    for phase in Phase:
        ratios = [results.ratio_to_best_peer(phase, count_sql=count_sql) for count_sql in (False, True)]
        for engine in results.engines:
            winners = results.winners(engine, phase)
            for series in results.ranked(engine, phase):
                if series in winners:
                    best.add_row(*_cells(series), *(f"{ratio:.1f}x" for ratio in ratios if ratio and engine == SUBJECT))
                else:
                    others.add_row(*_cells(series))
        best.add_section()

    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    for heading, facts in environment.items():
        console.print(f"{heading}:", ", ".join(f"{name} {value}" for name, value in facts.items()))
    for table in (others, best):
        if table.row_count:
            console.print("", table)
    console.print(NOTE)


def as_json(results: Results) -> dict[str, Any]:
    return {
        phase: {
            "ratio_to_best_peer_library": results.ratio_to_best_peer(phase, count_sql=False),
            "ratio_to_best_peer": results.ratio_to_best_peer(phase, count_sql=True),
            "best_first": {
                engine: [
                    asdict(series.trial) | {"median": series.median, "rates": series.rates}
                    for series in results.ranked(engine, phase)
                ]
                for engine in results.engines
            },
        }
        for phase in Phase
    }


def _table(title: str, *extra_headers: str) -> Table:
    figures = [Column(header, justify="right", no_wrap=True) for header in ("Rate", "Spread", "Count")]
    columns: list[Column | str] = ["Phase", "Engine", *figures, "Setting", *extra_headers]
    return Table(*columns, title=title, title_justify="left", box=box.HORIZONTALS)


def _cells(series: Series) -> tuple[str, ...]:
    trial, rates = series.trial, series.rates
    spread = f"{min(rates):,.0f}-{max(rates):,.0f}" if len(rates) > 1 else "one run"
    setting = str(trial.forker) if series.phase is Phase.FORK else trial.setting  # no worker runs in a fork
    return series.phase, trial.engine, f"{series.median:,.0f}", spread, f"{trial.workflows:,}", setting
