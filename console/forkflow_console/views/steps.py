"""A workflow's steps, alone or beside its source's."""

from collections import Counter

from forkflow import Change, FailedAttempt, NotFound, StepInfo, StepStatus, WorkflowInfo
from forkflow_console.comparing import Comparison
from forkflow_console.terminal.flags import Flag
from forkflow_console.terminal.screen import Part, Screen
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_count, format_duration, format_time, shorten
from forkflow_console.text.states import attempts_of, meaning, step_state
from forkflow_console.views.listing import DETAIL_WIDTH, glimpse
from forkflow_console.views.parts import FOLD, status, took, when
from forkflow_console.views.workflow import show_error, show_value

PAGE = 50
_HEAD, _TAIL = 10, 20
_CHANGES = {
    Change.CHANGED: "yellow",
    Change.SUPPLIED: "yellow",
    Change.NEW: "green",
    Change.MISSING: "red",
    Change.REUSED: "dim",
}


async def show_steps(session: Session, info: WorkflowInfo, start: int | None, limit: int | None) -> None:
    """The page that was asked for, or else the beginning and the end, where a failure is."""
    client, id = session.client, info.id
    total = await client.count_steps(id)
    is_folded = start is None and limit is None and total > PAGE
    steps = await client.steps(id, start=start or 0, limit=_HEAD if is_folded else limit or PAGE, fold=DETAIL_WIDTH)
    rows, following = [_row(step, info) for step in steps], (start or 0) + len(steps)
    if is_folded:
        rows.append([("…", "dim"), (f"{total - _HEAD - _TAIL:,} more", "dim"), *[""] * 5])
        last = await client.steps(id, start=total - _TAIL, limit=_TAIL, fold=DETAIL_WIDTH)
        rows += (_row(step, info) for step in last)
    session.out.heading("Steps", f"{total:,} (--step N shows one in full)" if total else "none")
    if rows:
        headers = ["#", "STEP", "STATUS", "BEGAN", "TOOK", "NOTES", "OUTCOME"]
        session.out.table(headers, rows, right=["#", "BEGAN", "TOOK"], optional=["BEGAN"], clip=True, indent=2)
    if following < total:
        page: list[Flag] = [("--start", str(following)), ("--limit", str(limit or PAGE))]
        session.offer("To page through them", "show", id, page, indent=2)


async def find_step(session: Session, id: str, position: int) -> StepInfo:
    for step in await session.client.steps(id, start=position, limit=1):
        return step
    count = format_count(await session.client.count_steps(id), "step")
    raise NotFound(f"Workflow {id!r} has no step at position {position}, only {count} numbered from 0.")


def show_step(screen: Screen, step: StepInfo, attempts: list[FailedAttempt]) -> None:
    screen.say((f"#{step.position} {_name(step)}", "bold"), "  ", status(step.status))
    screen.facts(
        [
            ("Kind", step.kind),
            ("About", step.topic),
            ("Started", when(step.started_at)),
            ("Finished", when(step.finished_at)),
            ("Took", took(step)),
            ("Notes", _notes(step)),
        ]
    )
    if own := attempts_of(step, attempts):
        screen.heading("Failed attempts")
        rows = ([str(each.number), format_time(each.failed_at), shorten(str(each.error), FOLD)] for each in own)
        screen.table(["#", "FAILED", "ERROR"], rows, indent=2)
    if step.error:
        show_error(screen, step.error, None, full=True)
    elif step.status == StepStatus.SUCCESS:
        show_value(screen, "Result", step.result, full=True)


def show_comparison(screen: Screen, compared: Comparison, limit: int) -> None:
    comparisons = compared.steps
    if compared.differences:
        screen.table(["", "SOURCE", "FORK"], compared.differences[:limit])
        screen.say()
    counts = Counter(each.change for each in comparisons)
    screen.say(", ".join(f"{count:,} {change}" for change, count in counts.items()) or "Neither has any steps.")
    if len(comparisons) > limit:  # the differences matter most
        comparisons = [each for each in comparisons if each.change not in (Change.REUSED, Change.SAME)]
        shown = f"{min(limit, len(comparisons)):,} of the {len(comparisons):,} that differ"
        screen.say((f"Showing {shown}. --limit shows more.", "dim"))
    rows: list[list[Part]] = []
    for each in comparisons[:limit]:
        sides = [(side, step) for side, step in (("was", each.source), ("now", each.fork)) if step]
        lead: list[Part] = [each.name, (each.change, _CHANGES.get(each.change, ""))]
        if each.change == Change.SUPPLIED:
            rows.append([*lead, "", meaning(each)])
            lead = ["", ""]
        if found := compared.differences_in(each):  # two previews of long values may look alike
            for name, *values in found[:_HEAD]:
                for side, value in zip(("was", "now"), values, strict=True):
                    rows.append([*lead, (side, "dim"), f"{name} {value}".strip()])
                    lead = ["", ""]
            continue
        if each.change in (Change.REUSED, Change.SAME):
            sides = [("", sides[-1][1])]
        for side, step in sides:
            rows.append([*lead, (side, "dim"), _outcome(step) or status(step.status)])
            lead = ["", ""]
    if rows:
        screen.say()
        screen.table(["STEP", "CHANGE", "", "OUTCOME"], rows, clip=True)


def _row(step: StepInfo, info: WorkflowInfo) -> list[Part]:
    began = f"+{format_duration(step.started_at - info.started_at)}" if info.started_at and not step.inherited else ""
    notes = _notes(step), "dim"
    return [str(step.position), _name(step), status(step_state(step, info)), began, took(step), notes, _outcome(step)]


def _name(step: StepInfo) -> str:
    return f"{step.name} {step.topic}" if step.topic and step.kind == step.name else step.name


def _notes(step: StepInfo) -> str:
    notes = {
        "supplied": step.supplied,
        "inherited": step.inherited and not step.supplied,
        "once": step.once,
        f"{step.attempts} tries": step.attempts > 1,
    }
    return ", ".join(note for note, holds in notes.items() if holds)


def _outcome(step: StepInfo) -> Part:
    if step.error:
        return shorten(str(step.error), DETAIL_WIDTH), "red"
    return glimpse(step.result) if step.status == StepStatus.SUCCESS else ""
