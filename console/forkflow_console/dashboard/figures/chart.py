"""The bars of the throughput chart. Positions are percentages of the plot."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import NamedTuple

from forkflow import Activity

_LEAST_HEIGHT = 1.5  # one failure among a million must still show
_LABELS = 6


class Window(NamedTuple):
    name: str
    since: timedelta
    step: timedelta
    label: str  # a strftime format


WINDOWS = {
    "15m": Window("15 minutes", timedelta(minutes=15), timedelta(minutes=1), "%H:%M"),
    "1h": Window("hour", timedelta(hours=1), timedelta(minutes=1), "%H:%M"),
    "6h": Window("6 hours", timedelta(hours=6), timedelta(minutes=5), "%H:%M"),
    "24h": Window("24 hours", timedelta(days=1), timedelta(minutes=30), "%H:%M"),
    "7d": Window("7 days", timedelta(days=7), timedelta(hours=3), "%a %H:%M"),
}


@dataclass(frozen=True)
class Bar:
    activity: Activity
    left: float
    succeeded: float
    failed: float
    label: str | None


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    width: float  # of a bar with its gap
    top: int  # the count at full height


def draw_chart(activity: list[Activity], window: Window) -> Chart:
    most = max(each.succeeded + each.failed for each in activity)
    top = next(top for power in count() for digit in (2, 4, 6, 8, 10, 14) if (top := digit * 10**power) >= most)
    width, label_every = 100 / len(activity), -(-len(activity) // _LABELS)

    def height(amount: int) -> float:
        return amount and round(max(_LEAST_HEIGHT, 100 * amount / top), 2)

    bars = [
        Bar(
            each,
            round(place * width, 3),
            height(each.succeeded),
            height(each.failed),
            each.at.astimezone().strftime(window.label) if place % label_every == label_every // 2 else None,
        )
        for place, each in enumerate(activity)
    ]
    return Chart(bars, round(width, 3), top)
