"""Failures by cause, each with the commands that recover it."""

from forkflow import FailureGroup, Status, WorkerInfo
from forkflow_console.planning import suggested_canary
from forkflow_console.terminal.flags import SOURCE_FLAGS
from forkflow_console.terminal.selecting import Selected
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_age, format_count, shorten
from forkflow_console.views.remedies import EARLIER_STEP, offer_forks

_INDENT = 2


async def show_failures(session: Session, selected: Selected, groups: list[FailureGroup], limit: int) -> None:
    out, workers = session.out, await session.client.workers()
    total = sum(group.count for group in groups)
    out.say((format_count(total, "unrecovered failure"), "bold"), f" with {format_count(len(groups), 'cause')}")
    for group in groups[:limit]:
        version = f" ({group.version})" if group.version else ""
        step = f" at {group.failed_step}" if group.failed_step else ""
        first, last = format_age(group.first_seen), format_age(group.last_seen)
        out.heading(
            f"{group.count:,} of {group.workflow}{version}{step}", last if first == last else f"{first} to {last}"
        )
        out.say((shorten(f"{group.error}: {group.pattern}", 400), "red"), indent=_INDENT)
        if group.status == Status.CANCELLED:
            out.say(("They were cancelled before this was put right.", "dim"), indent=_INDENT)
        session.offer("To look at one", "show", group.sample_ids[0], indent=_INDENT)
        _offer_recovery(session, selected, group, workers)
    out.say()
    if rest := groups[limit:]:
        more = f"{format_count(sum(group.count for group in rest), 'more failure')} with other causes"
        session.offer(f"To see {more}", "failures", flags=[*selected.flags(), ("--limit", str(len(groups)))])
    out.say((f"Each fork asks first. {EARLIER_STEP}", "dim"))


def _offer_recovery(session: Session, selected: Selected, group: FailureGroup, workers: list[WorkerInfo]) -> None:
    flags = selected.flags(group.filter, SOURCE_FLAGS)
    if canary := suggested_canary(group.count):
        flags.append(("--canary", str(canary)))
    whom = "it" if group.count == 1 else "them"
    purpose = f"To fork {whom}"
    if group.error.endswith("OutcomeUnknown") and group.failed_step:
        session.offer("To list those to check", "doubts", flags=selected.flags(group.filter), indent=_INDENT)
        purpose = f"Only if {group.failed_step} took effect for none, to fork {whom}"
        flags.append(("--rerun-doubts", group.failed_step))
    elif group.error.endswith("ReplayMismatch"):
        purpose = f"If the code now fits, to fork {whom} (`show` lists the other remedies)"
    offer_forks(session, purpose, None, flags, workers, group, indent=_INDENT)
