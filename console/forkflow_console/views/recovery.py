"""Plans, and the recoveries that come of them."""

from collections.abc import Iterable
from typing import Any

from forkflow import ForkPlan, Progress, RecoveryInfo, RecoveryState, SkipReason
from forkflow_console.exits import Exit
from forkflow_console.terminal.flags import Flag
from forkflow_console.terminal.screen import Screen
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_age, format_count, format_value, shorten
from forkflow_console.views.parts import FOLD, show_message, status, tally, when

_MOST_STEPS = 30
_MOST_PROBLEMS = 10
_EFFECT_COUNTS = ["KEPT", "ATTEMPTED", "VERIFIED"]
# Members that were skipped for these reasons need nobody's attention.
_HARMLESS = {SkipReason.ALREADY_FORKED, SkipReason.NOT_FAILED, SkipReason.BRANCH, SkipReason.PURGED, SkipReason.HANDLED}
_OVER = {RecoveryState.FINISHED, RecoveryState.CANCELLED}


def needs_attention(skipped: Iterable[str]) -> bool:
    return not _HARMLESS.issuperset(skipped)


def show_plan(screen: Screen, plan: ForkPlan[Any]) -> None:
    screen.say((f"Plan: fork {plan.forked:,} of {format_count(plan.selected, 'selected workflow')}", "bold"))
    replay = f"{plan.replayed:,} on a live worker, {'and all fit' if not plan.problems else 'and some did not fit'}"
    screen.facts(
        [
            ("Onto", _versions(plan.versions)),
            ("Also", format_count(plan.descendants, "failed child", "failed children") if plan.descendants else None),
            ("Replayed", replay if plan.replayed else None),
        ],
        indent=2,
    )
    if plan.steps:
        steps = list(plan.steps.items())
        if len(steps) > _MOST_STEPS:
            steps.sort(key=lambda step: -step[1].rerun)
        screen.say()
        screen.table(
            ["STEP", "RESULTS KEPT", "SUCCESSES RUN AGAIN"],
            (
                [name, f"{step.reused:,}", (f"{step.rerun:,}", "yellow" if step.rerun else "")]
                for name, step in steps[:_MOST_STEPS]
            ),
            right=["RESULTS KEPT", "SUCCESSES RUN AGAIN"],
            indent=2,
        )
        if len(steps) > _MOST_STEPS:
            screen.say((f"and {len(steps) - _MOST_STEPS:,} more, which --json lists", "dim"), indent=2)
    if plan.effects:
        screen.say()
        screen.table(
            ["EFFECT", *_EFFECT_COUNTS],
            (
                [
                    name,
                    f"{effect.kept:,}",
                    (f"{effect.attempted:,}", "yellow" if effect.attempted else ""),
                    f"{effect.verified:,}",
                ]
                for name, effect in list(plan.effects.items())[:_MOST_STEPS]
            ),
            right=_EFFECT_COUNTS,
            indent=2,
        )
    for reason, count in plan.skipped.items():
        screen.heading(f"Skips {count:,}", reason)
        if example := plan.examples.get(reason):
            screen.say(f"{'Because' if count == 1 else 'One of them because'} {example}", indent=2)
        if reason == SkipReason.NOT_FAILED:
            screen.say("To fork those, select them by status: --status success.", indent=2)
    for problem in plan.problems[:_MOST_PROBLEMS]:
        where = f"{problem.workflow} at {problem.step}" if problem.step else problem.workflow
        screen.heading(f"Doesn't fit: {where}", f"{problem.count:,} of those replayed, such as {problem.sample_ids[0]}")
        show_message(screen, f"{problem.error}: {problem.message}")
    for warning in plan.warnings:
        screen.say()
        screen.warn(warning)


def show_recoveries(session: Session, recoveries: list[RecoveryInfo]) -> None:
    if not recoveries:
        session.out.say("There are no recoveries. `forkflow failures` is the way to one.")
    for number, info in enumerate(recoveries):
        if number:
            session.out.say()
        session.out.say(
            (info.id, "bold"), "  ", status(info.progress.state), (f"  {format_age(info.created_at)}", "dim")
        )
        session.out.say(f"{info.progress.selected:,} selected: {tally(info.progress) or 'nothing to do'}", indent=2)
        why = f": {shorten(info.reason, 200)}" if info.reason else ""
        session.out.say((f"{_versions(info.versions) or 'Nothing forked'}, by {info.by}{why}", "dim"), indent=2)
        if info.progress.state not in _OVER:
            session.offer("To watch or steer it", "recoveries watch", info.id, indent=2)


def show_record(session: Session, info: RecoveryInfo) -> None:
    options = {name: value for name, value in info.options.items() if value is not None and value not in ([], "")}
    unsaid = {"statuses"} if options.get("canary") else {"statuses", "canary_timeout"}
    session.out.facts(
        [
            ("Created", when(info.created_at)),
            ("By", info.by),
            ("Reason", info.reason and shorten(info.reason, FOLD)),
            ("Onto", _versions(info.versions)),
            ("Filter", format_value(info.filter, 400)),
            ("Options", format_value({k: v for k, v in options.items() if v is not False and k not in unsaid}, 400)),
        ]
    )
    session.out.say()
    show_standing(session, info.id, info.progress)


def show_standing(session: Session, id: str, progress: Progress) -> Exit:
    """Accounts for every member, and offers what to do next."""
    out = session.out
    out.say("Recovery ", (id, "bold"), " is ", status(progress.state), ".")
    if progress.reason:
        out.say((shorten(progress.reason, FOLD), "yellow"), indent=2)
    counts = [
        (progress.succeeded, "succeeded", "green"),
        (progress.failed, "failed again", "red"),
        (progress.cancelled, "cancelled", "magenta"),
        *(
            (count, f"skipped: {reason}", "" if reason in _HARMLESS else "yellow")
            for reason, count in progress.skipped.items()
        ),
        (progress.live, "under way", ""),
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
        if reason not in (*_HARMLESS, SkipReason.CANCELLED):
            session.offer(
                f"To list those skipped as {reason}", "list", flags=[("--recovery", id), ("--skip-reason", reason)]
            )
    if progress.state == RecoveryState.PAUSED:
        if progress.live:
            session.offer("To list its forks", "list", flags=forks)
        session.offer("To go on", "recoveries resume", id)
        session.offer("To give it up, as you must before you try another fix", "recoveries cancel", id)
    elif progress.state in _OVER:
        session.offer("To see what is still unrecovered", "failures")
    else:
        session.offer("To watch it", "recoveries watch", id)
        session.offer("To pause it", "recoveries pause", id)


def _versions(versions: dict[str, list[str]]) -> str:
    return "; ".join(
        f"{name} ({', '.join(each or 'any version' for each in chosen)})" for name, chosen in versions.items()
    )
