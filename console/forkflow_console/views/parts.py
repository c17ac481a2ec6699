"""Small pieces that several views share."""

from datetime import UTC, datetime

from forkflow import Progress, StepInfo, WorkflowInfo
from forkflow_console.terminal.advice import with_flags
from forkflow_console.terminal.screen import Part
from forkflow_console.text import format_age, format_duration, format_time

FOLD = 2000  # longer values aren't fetched
COUNT_TO = 10_000  # backlogs are counted no further

_STYLES = {
    **dict.fromkeys(("SUCCESS", "FINISHED"), "green"),
    **dict.fromkeys(("ERROR", "UNKNOWN"), "red"),
    **dict.fromkeys(("RUNNING", "FORKING"), "blue"),
    **dict.fromkeys(("WAITING", "RETRYING", "PAUSED"), "yellow"),
    "CANCELLED": "magenta",
}
_ADVISING_ERRORS = ("OutcomeUnknown", "ReplayMismatch")


def status(name: str) -> Part:
    return str(name), _STYLES.get(name, "")


def capped(count: int, most: int = COUNT_TO) -> str:
    return f"{most:,}+" if count >= most else f"{count:,}"


def when(moment: datetime | None) -> str | None:
    return f"{format_time(moment)} ({format_age(moment)})" if moment else None


def took(info: WorkflowInfo | StepInfo) -> str:
    return format_duration((info.finished_at or datetime.now(UTC)) - info.started_at) if info.started_at else ""


def gives_advice(error_type: str) -> bool:
    """Whether it is one of the engine's errors that say how to fork."""
    return error_type.rpartition(".")[2] in _ADVISING_ERRORS


def describe_error(error_type: str, message: str) -> str:
    return f"{error_type}: {with_flags(message) if gives_advice(error_type) else message}"


def settled(progress: Progress) -> int:
    return progress.selected - progress.remaining - progress.live


def tally(progress: Progress) -> str:
    counts = {
        "succeeded": progress.succeeded,
        "failed": progress.failed,
        "cancelled": progress.cancelled,
        "skipped": sum(progress.skipped.values()),
        "under way": progress.live,
        "to fork": progress.remaining,
    }
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
