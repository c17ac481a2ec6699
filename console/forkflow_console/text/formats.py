"""Short forms for people to read."""

import unicodedata
from datetime import UTC, datetime, timedelta

import forkflow
from forkflow import Rate

_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


def format_duration(duration: timedelta | float) -> str:
    """`12ms`, `3.4s`, `5m 2s`, `2d 3h`: at most two units."""
    seconds = max(0, duration.total_seconds() if isinstance(duration, timedelta) else duration)
    if seconds < 0.9995:
        return "<1ms" if 0 < seconds < 0.001 else f"{seconds * 1000:.0f}ms"
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    left, parts = round(seconds), list[str]()
    for unit, size in _UNITS:
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(parts[:2]).strip()


def format_age(moment: datetime, now: datetime | None = None) -> str:
    """`5m ago`, `in 2h` or `just now`."""
    seconds = ((now or datetime.now(UTC)) - moment).total_seconds()
    for unit, size in _UNITS:
        if amount := int(abs(seconds) // size):
            return f"{amount}{unit} ago" if seconds > 0 else f"in {amount}{unit}"
    return "just now"


def format_time(moment: datetime) -> str:
    """In this machine's time zone, which it names."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def format_rate(rate: Rate) -> str:
    period = format_duration(rate.per).replace(" ", "")
    return f"{rate.count}/{period[1] if period in ('1s', '1m', '1h', '1d') else period}"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """`1 workflow`, `1,200 workflows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_size(size: int) -> str:
    for unit, scale in (("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def format_value(value: object, width: int = 80) -> str:
    """One line of JSON in the stored spelling. A folded value says how big it is."""
    if isinstance(value, forkflow.Folded):
        return f"{visible(value.preview[: width - 1])}… ({format_size(value.size)})"
    return shorten(forkflow.to_json(value), width)


def shorten(text: str, width: int) -> str:
    """One visible line of at most `width` characters."""
    line = visible(text[: width + 1])
    return line if len(line) <= width else f"{line[: width - 1]}…"


def visible(text: str, *, keep: str = "") -> str:
    """Spells out what would act on a screen or hide on it: escape codes, line breaks, bidi and zero-width marks."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or each in keep or unicodedata.category(each) == "Zs" else ascii(each)[1:-1]
        for each in text
    )
