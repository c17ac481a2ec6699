"""Recoveries, and how each stands."""

from forkflow import Progress, RecoveryInfo, RecoveryState, SkipReason
from forkflow_console.exits import Exit
from forkflow_console.terminal.flags import Flag
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_age, format_value, shorten
from forkflow_console.text.states import HARMLESS, needs_attention, recovery_state
from forkflow_console.views.history import show_history
from forkflow_console.views.parts import FOLD, status, tally, when
from forkflow_console.views.plans import spell_versions

_OVER = {RecoveryState.FINISHED, RecoveryState.CANCELLED}


def show_recoveries(session: Session, recoveries: list[RecoveryInfo]) -> None:
    if not recoveries:
        session.out.say("There are no recoveries. `forkflow failures` is the way to one.")
    for number, info in enumerate(recoveries):
        if number:
            session.out.say()
        session.out.say(
            (info.id, "bold"), "  ", status(recovery_state(info.progress)), (f"  {format_age(info.created_at)}", "dim")
        )
        session.out.say(f"{info.progress.selected:,} selected: {tally(info.progress) or 'nothing to do'}", indent=2)
        why = f": {shorten(info.reason, 200)}" if info.reason else ""
        session.out.say((f"{spell_versions(info.versions) or 'Nothing forked'}, by {info.by}{why}", "dim"), indent=2)
        if info.progress.state not in _OVER:
            session.offer("To watch or steer it", "recoveries watch", info.id, indent=2)


async def show_record(session: Session, info: RecoveryInfo) -> None:
    options = {name: value for name, value in info.options.items() if value is not None and value not in ([], "")}
    unsaid = {"statuses"} if options.get("canary") else {"statuses", "canary_timeout"}
    session.out.facts(
        [
            ("Created", when(info.created_at)),
            ("By", info.by),
            ("Reason", info.reason and shorten(info.reason, FOLD)),
            ("Onto", spell_versions(info.versions)),
            ("Filter", format_value(info.filter, 400)),
            ("Options", format_value({k: v for k, v in options.items() if v is not False and k not in unsaid}, 400)),
        ]
    )
    await show_history(session, "recovery", info.id)
    session.out.say()
    show_standing(session, info.id, info.progress)


def show_standing(session: Session, id: str, progress: Progress) -> Exit:
    """Accounts for every member, and offers what to do next."""
    out = session.out
    out.say("Recovery ", (id, "bold"), " is ", status(recovery_state(progress)), ".")
    if progress.reason:
        out.say((shorten(progress.reason, FOLD), "yellow"), indent=2)
    counts = [
        (progress.succeeded, "succeeded", "green"),
        (progress.failed, "failed again", "red"),
        (progress.cancelled, "cancelled", "magenta"),
        *(
            (count, f"skipped: {reason}", "" if reason in HARMLESS else "yellow")
            for reason, count in progress.skipped.items()
        ),
        (progress.held, "held", "yellow"),
        (progress.live - progress.held, "under way", ""),
        (progress.remaining, "not forked yet", ""),
    ]
    width = len(f"{progress.selected:,}")
    for count, what, style in counts:
        if count:
            out.say((f"{count:>{width},} {what}", style), indent=2)
    out.say()
    _offer_next(session, id, progress)
    if progress.state not in _OVER:
        return Exit.UNFINISHED
    return Exit.FAILED if progress.failed or progress.cancelled or needs_attention(progress.skipped) else Exit.OK


def _offer_next(session: Session, id: str, progress: Progress) -> None:
    forks: list[Flag] = [("--forked-in", id)]
    if progress.failed:
        session.offer("To see why forks failed", "failures", flags=forks)
    for reason in progress.skipped:
        if reason not in (*HARMLESS, SkipReason.CANCELLED):
            session.offer(
                f"To list those skipped as {reason}", "list", flags=[("--recovery", id), ("--skip-reason", reason)]
            )
    if progress.state == RecoveryState.PAUSED:
        if progress.live:
            session.offer("To list its forks", "list", flags=forks)
        seen: list[Flag] = [("--revision", str(progress.revision))]  # so a line that is pasted later answers only this
        if progress.is_at_hold:
            session.offer("To see what each is about to be called with", "recoveries held", id)
            session.offer("To let those calls be made", "recoveries release", id, seen)
        else:
            session.offer("To go on", "recoveries resume", id, seen)
        session.offer("To give it up, as you must before you try another fix", "recoveries cancel", id, seen)
    elif progress.state in _OVER:
        session.offer("To see what is still unrecovered", "failures")
    else:
        session.offer("To watch it", "recoveries watch", id)
        session.offer("To pause it", "recoveries pause", id)
