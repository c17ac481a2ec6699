"""Places steps on one time axis. Positions are percentages of it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from forkflow import StepInfo, WorkflowInfo

_LEAST_WIDTH = 2.5
_CUT_SHARE = 0.12  # of the busy time, for a gap that is cut short


class Span(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class TimelineRow:
    step: StepInfo
    left: float
    width: float
    seconds: float


@dataclass(frozen=True)
class Timeline:
    rows: list[TimelineRow]
    cuts: list[float]  # where a long idle gap is drawn short


def draw_timeline(workflow: WorkflowInfo, steps: list[StepInfo]) -> Timeline:
    """A fork may run days after the steps that it inherits. At true scale, every bar would be a sliver."""
    if not steps:
        return Timeline([], [])
    now = workflow.finished_at or datetime.now(UTC)
    spans = [
        Span(step.started_at.timestamp(), max(step.started_at, step.finished_at or now).timestamp()) for step in steps
    ]
    busy = _merged(spans)
    busy_seconds = max(sum(end - start for start, end in busy), 1e-6)
    gaps = [Span(before.end, after.start) for before, after in pairwise(busy)]
    long_gaps = [gap for gap in gaps if gap.end - gap.start > max(1, busy_seconds)]
    cut_to = busy_seconds * _CUT_SHARE

    def elapsed(moment: float) -> float:
        return moment - busy[0].start - sum(end - start - cut_to for start, end in long_gaps if end <= moment)

    scale = (100 - _LEAST_WIDTH) / max(elapsed(busy[-1].end), 1e-6)
    rows = [
        TimelineRow(
            step, round(scale * elapsed(start), 2), round(max(_LEAST_WIDTH, scale * (end - start)), 2), end - start
        )
        for step, (start, end) in zip(steps, spans, strict=True)
    ]
    return Timeline(rows, [round(scale * (elapsed(gap.start) + cut_to / 2), 2) for gap in long_gaps])


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged
