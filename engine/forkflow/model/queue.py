"""A queue's limits."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from forkflow.errors import InvalidArgument
from forkflow.limits import Duration, check_integer, check_name, seconds


@dataclass(frozen=True)
class Rate:
    """At most `count` starts in any stretch of time `per` long."""

    count: int
    per: Duration = 1.0

    def __post_init__(self) -> None:
        check_integer("A rate's count", self.count)
        object.__setattr__(self, "per", seconds("A rate's period", self.per))


RateLike: TypeAlias = Rate | float | tuple[int, Duration]  # a number is per second


def as_rate(rate: RateLike) -> Rate:
    if isinstance(rate, Rate):
        return rate
    if isinstance(rate, tuple) and len(rate) == 2:
        return Rate(*rate)
    if isinstance(rate, int):
        return Rate(rate)
    if isinstance(rate, float) and 0 < rate < 2**31:
        return Rate(count := max(int(rate), 1), count / rate)
    raise InvalidArgument(f"A rate is a positive number per second, or forkflow.Rate(100, per=60), not {rate!r}.")


@dataclass(frozen=True, init=False)
class Limit:
    """A `concurrency` and a `rate`, as for `App.queue`, that hold for each key of a queue.

    Example:
        ```python
        app.queue("exports", per_key=forkflow.Limit(concurrency=2, rate=10))
        ```
    """

    concurrency: int | None
    rate: Rate | None

    def __init__(self, concurrency: int | None = None, rate: RateLike | None = None) -> None:
        checked = None if concurrency is None else check_integer("concurrency", concurrency)
        vars(self).update(concurrency=checked, rate=None if rate is None else as_rate(rate))

    def stored(self) -> tuple[int | None, int | None, float | None]:
        count, period = (self.rate.count, seconds("A rate's period", self.rate.per)) if self.rate else (None, None)
        return self.concurrency, count, period


class QueueLimits(NamedTuple):
    name: str
    concurrency: int | None
    rate: int | None
    period: float | None
    key_concurrency: int | None
    key_rate: int | None
    key_period: float | None


@dataclass(frozen=True)
class Queue:
    """What `App.queue` gives: a queue's `name`, its `limit`, and its limit `per_key`. It can stand for the name."""

    name: str
    limit: Limit
    per_key: Limit

    @classmethod
    def of(cls, name: str, concurrency: int | None, rate: RateLike | None, per_key: int | Limit | None) -> "Queue":
        if not isinstance(per_key, int | Limit | None):
            raise InvalidArgument(f"per_key is a concurrency, or forkflow.Limit(concurrency=, rate=), not {per_key!r}.")
        each_key = per_key if isinstance(per_key, Limit) else Limit(per_key)
        return cls(check_name("A queue's name", name), Limit(concurrency, rate), each_key)

    def stored(self) -> QueueLimits:
        return QueueLimits(self.name, *self.limit.stored(), *self.per_key.stored())
