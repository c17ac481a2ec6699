"""The chart: a panel of bars for each phase."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.rig.contest import SUBJECT
from benchmarks.rig.tables import number

ACCENT, PEER, INK = "#2563eb", "#a8b1bd", "#1f2937"
NOTE = (
    "Each panel has its own scale. By SQL: through the peer's SQL functions, called by hand. Absurd retries in place."
)
STYLE = {"font.size": 9, "text.color": INK, "ytick.labelcolor": INK, "svg.hashsalt": "forkflow"}


def draw(phases: Mapping[str, Mapping[str, Sequence[float]]], stem: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 3.8), layout="constrained")
        figure.suptitle("Workflows per second", x=0.01, ha="left", fontsize=12, fontweight="bold")
        figure.supxlabel(NOTE, x=0.01, ha="left", fontsize=8, alpha=0.7)
        figure.get_layout_engine().set(h_pad=0.08, w_pad=0.08)
        most_bars = max(map(len, phases.values()))
        for place, (phase, rates) in enumerate(phases.items(), start=1):
            medians = {name: statistics.median(figures) for name, figures in rates.items()}
            names = sorted(medians, key=medians.__getitem__, reverse=True)
            panel = figure.add_subplot(2, 2, place)
            colours = [ACCENT if name == SUBJECT else PEER for name in names]
            bars = panel.barh(names, [medians[name] for name in names], height=0.7, color=colours)
            panel.bar_label(bars, fmt=number, padding=4)
            panel.set_title(phase, loc="left", fontsize=10, fontweight="bold")
            panel.set(xticks=[], xlim=(0, 1.22 * medians[names[0]]), ylim=(most_bars - 0.5, -0.5))
            panel.tick_params(length=0)
            panel.spines[:].set_visible(False)
        figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})
        figure.savefig(stem.with_suffix(".png"), dpi=160)
