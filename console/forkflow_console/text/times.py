"""Durations, moments and rates as people type them."""

import re
from datetime import UTC, datetime, timedelta

from forkflow import InvalidArgument, Rate

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?"
_PART = re.compile(rf"({_NUMBER}) ?(ms|min|[smhdw]) ?")
_DURATION = re.compile(f"(?:{_PART.pattern})+")
_ZONED = re.compile(r"(.*:[0-9.]+) ([A-Za-z]{3,5}|[-+][0-9:]{2,5})")
_LONGEST = timedelta(days=36_500)


def parse_duration(text: str) -> timedelta:
    """`90s`, `15m`, `1h30m`, `7d`. Only 0 may go without a unit: `30` could mean seconds or days."""
    if text.strip() == "0":
        return timedelta()
    if not _DURATION.fullmatch(text.strip()):
        raise InvalidArgument(f"{text!r} isn't a duration. Write it like 90s, 15m, 1h30m, 7d or 2w.")
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _PART.findall(text))
    if seconds > _LONGEST.total_seconds():
        raise InvalidArgument(f"{text!r} is more than 100 years.")
    return timedelta(seconds=seconds)


def parse_time(text: str) -> datetime:
    """`2h` is two hours ago. A date, or a timestamp with no zone, is in this machine's. It reads what we print."""
    text = re.sub(r" \(.*\)$", "", text.strip())
    if (relative := parse_relative_time(text)) is not None:
        return relative
    stamp, zone = found.groups() if (found := _ZONED.fullmatch(text)) else (text, "")
    try:
        moment = datetime.fromisoformat(
            stamp + ("Z" if zone.upper() in ("UTC", "GMT") else zone * (not zone.isalpha()))
        )
        if moment.tzinfo or not zone:
            return moment.astimezone(UTC)
        # The zone's name tells the two runs of an hour apart, on the night when the clocks go back.
        for local in (moment.astimezone(), moment.replace(fold=1).astimezone()):
            if local.tzname() == zone.upper():
                return local.astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidArgument(
            f"{text!r} isn't a time. Write it like 2h (ago), 2026-12-31 or 2026-12-31T09:30:00Z."
        ) from None
    raise InvalidArgument(f"{zone} isn't this machine's time zone at that time. Give an offset, such as +01:00.")


def parse_relative_time(text: str) -> datetime | None:
    """None unless it is counted from now, as `2h`, `5m ago`, `in 2h` and `just now` are."""
    text, now = text.strip(), datetime.now(UTC)
    if text.lower() in ("now", "just now"):
        return now
    if _DURATION.fullmatch(span := text.removeprefix("in ").removesuffix(" ago")):
        return now + parse_duration(span) * (1 if text.startswith("in ") else -1)
    return None


def spell_time(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def parse_positive_duration(text: str) -> timedelta:
    if not (duration := parse_duration(text)):
        raise InvalidArgument(f"{text!r} is no time at all. Give a longer one.")
    return duration


def parse_rate(text: str) -> Rate | float:
    """`50` or `0.5` a second, or with a period: `50/s`, `100/m`, `20/5m`."""
    if re.fullmatch(_NUMBER, text := text.strip()) and float(text):
        return float(text)
    count, _, period = (part.strip() for part in text.partition("/"))
    period = f"1{period}" if period in _SECONDS else period
    if not (re.fullmatch("[0-9]{1,9}", count) and int(count) and _DURATION.fullmatch(period)):
        raise InvalidArgument(f"{text!r} isn't a rate. Write it like 50/s, 100/m or 20/5m.")
    return Rate(int(count), parse_positive_duration(period))
