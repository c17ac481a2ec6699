"""A cron schedule, and which of its ticks are due."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any, Literal, TypeAlias, get_args
from zoneinfo import ZoneInfo, available_timezones

import orjson
from cronsim import CronSim, CronSimError

from forkflow.errors import DefinitionError, suggest
from forkflow.limits import MAX_NAME_LENGTH, check_name, check_text
from forkflow.model.call import Call, check_debounce
from forkflow.model.workflow import Workflow
from forkflow.values.codec import dump_plain, load_plain
from forkflow.values.flatten import Flattener

CatchUp: TypeAlias = Literal["none", "latest", "all"]

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_ON_TIME = timedelta(minutes=1)  # a tick later than this was missed
_MOST_AT_ONCE = 1000
_TICK_IN_ID = re.compile(r".@(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)(\+[0-9a-f]{12})?$")  # a trigger adds the suffix
_LONGEST_NAME = MAX_NAME_LENGTH - 55


@dataclass(frozen=True)
class Timing:
    cron: str
    timezone: str

    def after(self, moment: datetime) -> Iterator[datetime]:
        """The later ticks, in UTC. A fixed time of day comes once a day, whatever daylight saving does."""
        for tick in CronSim(self.cron, moment.astimezone(ZoneInfo(self.timezone))):
            if (instant := tick.astimezone(UTC)) > moment:
                yield (moment := instant)

    def between(self, first: datetime, last: datetime) -> Iterator[datetime]:
        return takewhile(lambda tick: tick <= last, self.after(first - timedelta(microseconds=1)))

    def latest(self, first: datetime, last: datetime) -> datetime:
        """The last tick from `first`, itself a tick, to `last`, without walking through them all."""
        span = timedelta(minutes=1)
        while not (ticks := list(self.between(max(first, last - span), last))) and last - span > first:
            span *= 8
        return ticks[-1] if ticks else first


@dataclass(frozen=True)
class Schedule:
    name: str
    timing: Timing
    catch_up: CatchUp
    workflow: str
    input: str
    options: str
    time_parameter: str | None

    @classmethod
    def of(
        cls, cron: str, target: object, timezone: str | ZoneInfo, catch_up: CatchUp | bool, name: str | None
    ) -> "Schedule":
        policy: Any = {True: "all", False: "none"}.get(catch_up, catch_up)  # type: ignore[arg-type]
        if policy not in get_args(CatchUp):
            raise DefinitionError(f"catch_up can't be {catch_up!r}. {suggest(catch_up, get_args(CatchUp))}")
        time_parameter = None
        if isinstance(target, Workflow):
            time_parameter = next(iter(target.parameters.required()), None)
            if time_parameter and target.parameters.annotations([time_parameter]).get(time_parameter, Any) not in (
                Any,
                datetime,
            ):
                raise DefinitionError(
                    f"A scheduled workflow's parameter is given the tick's datetime, and {time_parameter!r} isn't one. "
                    f"To pass your own arguments, schedule {target.name}(...)."
                )
            target = target(*[datetime.now(UTC)] * bool(time_parameter))
        if not isinstance(target, Call) or "id" in target.settings:
            raise DefinitionError("A schedule takes a workflow, or a call of one that has no id.")
        check_debounce(target.settings)
        name = check_name("A schedule's name", target.workflow if name is None else name)
        if len(name) > _LONGEST_NAME:
            raise DefinitionError(f"A schedule's name can have at most {_LONGEST_NAME} characters.")
        Call[Any](target.workflow).options(id=name)  # ticks' ids start with it
        stored_input = "{}" if time_parameter else target.stored_input()
        options = dump_plain(target.settings, "options")
        return cls(name, _timing(cron, timezone), policy, target.workflow, stored_input, options, time_parameter)

    @property
    def version(self) -> str:
        """That of its call, or "". It needs no key, even if an attribute is a secret."""
        return str(orjson.loads(self.options).get("version", ""))

    def due(self, next_at: datetime, now: datetime) -> tuple[list[datetime], datetime]:
        """The ticks to start now, and the first one that is left."""
        if self.catch_up == "all" or now - next_at <= _ON_TIME:
            ticks = list(islice(self.timing.between(next_at, now), _MOST_AT_ONCE)) or [next_at]
            return ticks, next(self.timing.after(ticks[-1]))
        latest = self.timing.latest(next_at, now)
        is_wanted = self.catch_up == "latest" or now - latest <= _ON_TIME
        return [latest] * is_wanted, next(self.timing.after(latest))

    def call(self, tick: datetime) -> tuple[Call[Any], str]:
        """The call for a tick, with its stored input. Its id is the tick's, so that it can start only once."""
        call = Call[Any](self.workflow).options(id=f"{self.name}@{tick:%Y-%m-%dT%H:%M:%SZ}", **load_plain(self.options))
        if not self.time_parameter:
            return call, self.input
        local = tick.astimezone(ZoneInfo(self.timing.timezone))
        return call, orjson.dumps(Flattener().flatten({self.time_parameter: local})).decode()

    def dump(self) -> str:
        return orjson.dumps(asdict(self)).decode()

    @classmethod
    def load(cls, stored: str) -> "Schedule":
        fields = orjson.loads(stored)
        return cls(**fields | {"timing": Timing(**fields["timing"])})


def tick_of(id: str) -> datetime | None:
    """The time in an id that `Schedule.call` made."""
    if found := _TICK_IN_ID.search(id):
        with suppress(ValueError):  # a user's own id may only look like one
            return datetime.fromisoformat(found[1])
    return None


def _timing(cron: str, timezone: str | ZoneInfo) -> Timing:
    try:
        zone = ZoneInfo(str(timezone))
    except (LookupError, ValueError, OSError):
        raise DefinitionError(
            f"There is no time zone {timezone!r}. {suggest(timezone, available_timezones())}"
        ) from None
    fields = _ALIASES.get(check_text("A cron expression", cron).strip().lower(), cron).split()
    if len(fields) == 6 and fields[0] == "0":
        del fields[0]
    timing = Timing(" ".join(fields), zone.key)
    try:
        next(timing.after(datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise DefinitionError(
            f"The cron expression {cron!r} isn't valid: {str(error).lower() or 'it never fires'}. "
            "Write minute, hour, day of month, month and day of week, as in '30 2 * * MON'."
        ) from None
    # cronsim allows for daylight saving only in expressions without seconds.
    if len(fields) == 6 and not fields[2].startswith("*") and zone.key != "UTC":
        raise DefinitionError(f"{cron!r} has seconds and a fixed hour, so it needs timezone='UTC'.")
    return timing
