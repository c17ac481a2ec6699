"""The stated limits, and the checks on names, counts and durations that users pass."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import TypeAlias

from forkflow.errors import InvalidArgument, ResultTimeout

MAX_VALUE_BYTES = 32 * 2**20
MAX_NESTING = 100
MAX_NAME_LENGTH = 255
MAX_LANE_BYTES = 1500  # a row of an index has room for 2,704, of which a version may take 1,020
MAX_STEPS = 100_000
MAX_STEPS_IN_ALL = 4_000_000_000  # checkpoints of a workflow that continues; a seq has 32 bits for them
MAX_HISTORY_BYTES = 512 * 2**20
MAX_DURATION = timedelta(days=36_500)
MAX_INTEGER = 2**31 - 1
CLEANUP_SECONDS = 300  # for a workflow that is cancelled or has timed out

FORK_MARK = "~fork"  # forks are named <first id>~fork<number>
FORK_STEM_LENGTH = 230  # how much of the first id a fork's id holds. Idempotency keys depend on it.

Duration: TypeAlias = float | timedelta

# PostgreSQL's text holds no NUL, and UTF-8 holds no lone surrogate.
UNSTORABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")


def check_name(what: str, name: object) -> str:
    """Return `name` if it can serve as an id, or as the name of a step, workflow, queue or version."""
    text = name if type(name) is str and name.isprintable() else check_text(what, name)
    if not 0 < len(text) <= MAX_NAME_LENGTH:
        raise InvalidArgument(f"{what} must have 1 to {MAX_NAME_LENGTH} characters, not {len(text)}.")
    return text


def check_lane(workflow: str, queue: str, key: str | None) -> None:
    if len(f"{workflow}{queue}{key or ''}".encode()) > MAX_LANE_BYTES:
        raise InvalidArgument(f"A workflow's name, queue and key may have {MAX_LANE_BYTES:,} bytes together.")


def check_text(what: str, text: object) -> str:
    if not isinstance(text, str):
        raise InvalidArgument(f"{what} must be a string, not {type(text).__name__}.")
    if bad := UNSTORABLE_CHARACTER.search(text):
        raise InvalidArgument(f"{what} can't contain the character {bad[0]!r}. Remove or escape it.")
    return text


def check_integer(what: str, number: object, *, least: int = 1, most: int = MAX_INTEGER) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or not least <= number <= most:
        raise InvalidArgument(f"{what} must be a whole number from {least} to {most}, not {number!r}.")
    return number


def check_moment(what: str, moment: object) -> datetime:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InvalidArgument(f"{what} must be a datetime with a time zone, such as datetime.now(UTC).")
    return moment


def seconds(what: str, duration: object, *, zero: bool = False) -> float:
    """A duration, given as seconds or a `timedelta`, in seconds."""
    amount = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise InvalidArgument(f"{what} must be seconds or a timedelta, not {duration!r}.")
    if not 0 <= amount <= MAX_DURATION.total_seconds() or not (amount or zero):
        least = "at least" if zero else "more than"
        raise InvalidArgument(f"{what} must be {least} 0 seconds and at most 100 years, not {duration!r}.")
    return float(amount)


@asynccontextmanager
async def within(timeout: Duration | None, complaint: str) -> AsyncIterator[None]:
    """Bound a caller's wait."""
    try:
        async with asyncio.timeout(None if timeout is None else seconds("timeout", timeout)):
            yield
    except TimeoutError:
        raise ResultTimeout(complaint) from None
