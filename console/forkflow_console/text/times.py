"""Durations, moments and rates as people type them."""

import re
from datetime import UTC, datetime, timedelta

from forkflow import InvalidArgument, Rate

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?"
_PART = re.compile(rf"({_NUMBER}) ?(ms|min|[smhdw]) ?")
_DURATION = re.compile(f"(?:{_PART.pattern})+")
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
    """`2h` is two hours ago. A date, or a timestamp with no offset, is in this machine's time zone."""
    text = text.strip()
    if text == "now":
        return datetime.now(UTC)
    if _DURATION.fullmatch(age := text.removesuffix(" ago")):
        return datetime.now(UTC) - parse_duration(age)
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidArgument(
            f"{text!r} isn't a time. Write it like 2h (ago), 2026-12-31 or 2026-12-31T09:30:00Z."
        ) from None


def parse_rate(text: str) -> Rate | float:
    """`50` or `0.5` a second, or with a period: `50/s`, `100/m`, `20/5m`."""
    if re.fullmatch(_NUMBER, text := text.strip()):
        return float(text)
    count, _, period = text.partition("/")
    period = f"1{period}" if period in _SECONDS else period
    if not (re.fullmatch("[0-9]{1,12}", count) and _DURATION.fullmatch(period)):
        raise InvalidArgument(f"{text!r} isn't a rate. Write it like 50/s, 100/m or 20/5m.")
    return Rate(int(count), parse_duration(period))
