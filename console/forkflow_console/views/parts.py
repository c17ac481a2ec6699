"""Small pieces that several views share."""

from datetime import UTC, datetime

from forkflow import Progress, StepInfo, WorkflowInfo
from forkflow_console.terminal.screen import Part, Screen
from forkflow_console.text import format_age, format_duration, format_time

FOLD = 2000  # longer values aren't fetched
COUNT_TO = 10_000  # backlogs are counted no further

_STYLES = {
    **dict.fromkeys(("SUCCESS", "FINISHED", "DONE"), "green"),
    **dict.fromkeys(("ERROR", "UNKNOWN", "FAILED"), "red"),
    **dict.fromkeys(("RUNNING", "FORKING", "STARTED"), "blue"),
    **dict.fromkeys(("WAITING", "RETRYING", "PAUSED", "HELD", "INCOMPLETE"), "yellow"),
    **dict.fromkeys(("CANCELLED", "UNDONE", "INTERRUPTED"), "magenta"),
}


def status(name: str) -> Part:
    return str(name), _STYLES.get(name, "")


def capped(count: int, most: int = COUNT_TO) -> str:
    return f"{most:,}+" if count >= most else f"{count:,}"


def when(moment: datetime | None) -> str | None:
    return f"{format_time(moment)} ({format_age(moment)})" if moment else None


def took(info: WorkflowInfo | StepInfo) -> str:
    return format_duration((info.finished_at or datetime.now(UTC)) - info.started_at) if info.started_at else ""


def show_message(screen: Screen, message: str, *, full: bool = False) -> None:
    """An error's, line by line."""
    for line in (message if full or len(message) <= FOLD else f"{message[:FOLD]}…").splitlines():
        screen.say((line, "red"), indent=2)


def settled(progress: Progress) -> int:
    return progress.selected - progress.remaining - progress.live


def tally(progress: Progress) -> str:
    counts = {
        "succeeded": progress.succeeded,
        "failed": progress.failed,
        "cancelled": progress.cancelled,
        "skipped": sum(progress.skipped.values()),
        "held": progress.held,
        "under way": progress.live - progress.held,
        "to fork": progress.remaining,
    }
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
