"""One workflow: its facts, values, error, lineage and children."""

import json
from collections import defaultdict
from collections.abc import Iterator

from forkflow import ErrorInfo, Filter, Folded, Status, WorkflowInfo, to_json
from forkflow_console.exits import Exit
from forkflow_console.explaining import Explanation, first_children
from forkflow_console.terminal.screen import Part, Screen
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_age, format_value, shorten
from forkflow_console.views.listing import show_workflows
from forkflow_console.views.parts import COUNT_TO, FOLD, capped, show_message, status, took, when
from forkflow_console.views.remedies import EARLIER_STEP, offer_forks, offer_remedies

_VALUE_WIDTH = 400
_TRACEBACK_LINES = 8
_MOST_RELATIVES = 20


def show_facts(screen: Screen, info: WorkflowInfo, now: Explanation, *, full: bool) -> None:
    screen.say((info.id, "bold"), "  ", status(now.state))
    if now.sentence:
        screen.say(now.sentence)
    options = {name: value for name, value in (info.fork_options or {}).items() if value or name == "from_step"}
    screen.facts(
        [
            ("Workflow", info.workflow),
            ("Version", info.version),
            ("Queue", info.queue),
            ("Key", info.key),
            ("Priority", str(info.priority or "")),
            ("Created", when(info.created_at)),
            ("Started", when(info.started_at)),
            ("Finished", when(info.finished_at)),
            ("Took" if info.finished_at else "So far", took(info)),
            ("Wakes", when(info.wake_at) if info.wake_at else None),
            ("Cleaning up", "since it was cancelled or timed out" * info.is_cleaning_up),
            ("Continued", f"{info.continued:,} times" if info.continued > 1 else "once" * info.continued),
            ("Parent", info.parent),
            ("Branch of" if info.is_branch else "Forked from", info.forked_from),
            ("Forked by", info.forked_by),
            ("Reason", info.fork_reason and shorten(info.fork_reason, _VALUE_WIDTH)),
            ("Fork options", ", ".join(_options(options))),
            ("Recovery", info.recovery or now.recovery),
            ("Forked to", info.forked_to),
        ]
    )
    if info.attributes:
        show_value(screen, "Attributes", info.attributes, full=full)
    show_value(screen, "Input", info.input, full=full)
    if info.status == Status.SUCCESS:
        show_value(screen, "Result", info.result, full=full)


def _options(options: dict[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if value is not None and name != "statuses":
            words = name.replace("_", " ")
            yield words if value is True else f"{words} {value if isinstance(value, str) else format_value(value)}"


def show_value(screen: Screen, title: str, value: object, *, full: bool) -> None:
    is_cut = not full and (isinstance(value, Folded) or len(to_json(value)) > _VALUE_WIDTH)
    screen.heading(title, "--full shows all of it" if is_cut else "")
    if full:
        screen.block(json.dumps(json.loads(to_json(value)), indent=2, ensure_ascii=False), indent=2)
    else:
        screen.block(format_value(value, _VALUE_WIDTH), indent=2)


def show_error(screen: Screen, error: ErrorInfo, step: str | None, *, full: bool) -> None:
    screen.heading("Error", f"in {step}" if step else "")
    cause: ErrorInfo | None = error
    while cause:
        show_message(screen, f"{'' if cause is error else 'caused by '}{cause.type}: {cause.message}", full=full)
        if cause.fields:
            screen.block(to_json(cause.fields) if full else format_value(cause.fields, _VALUE_WIDTH), indent=2)
        cause = cause.cause
    lines = (error.traceback or "").splitlines()
    if not full:
        hidden = [f"… {len(lines) - _TRACEBACK_LINES} more lines with --full"] if len(lines) > _TRACEBACK_LINES else []
        lines = hidden + [shorten(line, _VALUE_WIDTH) for line in lines[-_TRACEBACK_LINES:]]
    if lines:
        screen.block("\n".join(lines), "dim", indent=2)


def show_lineage(screen: Screen, lineage: list[WorkflowInfo], id: str) -> None:
    """A tree of the first workflow and its forks, or the part of it around this one."""
    forks = defaultdict(list)
    for info in lineage[1:]:
        forks[info.forked_from].append(info)
    rows: list[list[Part]] = []
    pending, own = [(lineage[0], 0)], 0
    while pending:
        info, depth = pending.pop()
        pending += [(fork, depth + 1) for fork in reversed(forks[info.id])]
        own = len(rows) if info.id == id else own
        twig = "  " * min(depth - 1, 8) + "└ " if depth else ""
        note = shorten(", ".join(filter(None, ["branch" if info.is_branch else "", info.fork_reason])), _VALUE_WIDTH)
        name = twig + info.id, "bold" if info.id == id else ""
        rows.append([name, status(info.status), info.version or "", format_age(info.created_at), (note, "dim")])
    start = max(0, min(own - _MOST_RELATIVES // 2, len(rows) - _MOST_RELATIVES))
    screen.heading("Lineage", f"{_MOST_RELATIVES} of {len(rows):,}" if len(rows) > _MOST_RELATIVES else "")
    screen.table([""] * 5, rows[start : start + _MOST_RELATIVES], clip=True, indent=2)


async def show_children(session: Session, id: str) -> None:
    client, family = session.client, Filter(parent=id)
    if not (children := await first_children(client, id, _MOST_RELATIVES, FOLD)):
        return
    count = await client.count(family, at_most=COUNT_TO)
    session.out.heading("Children", f"{len(children)} of {capped(count)}" if count > len(children) else "")
    show_workflows(session.out, children, indent=2)
    if count > len(children):
        session.offer("To list them", "list", flags=[("--parent", id)], indent=2)


async def offer_next(session: Session, info: WorkflowInfo) -> None:
    """What one can do with a workflow that has failed or been forked."""
    failed = info.status in (Status.ERROR, Status.CANCELLED) and not info.is_branch
    if failed or info.forked_to or info.forked_from:
        session.out.say()
    if info.forked_from:
        session.offer("To compare it with its source", "compare", info.id)
    if info.forked_to:
        session.offer("To see its fork", "show", info.forked_to)
    elif failed and info.error and info.error.remedies:
        offer_remedies(session, info.error.remedies, info.id, [])
    elif failed:
        offer_forks(session, "To fork it", info.id, [], await session.client.workers(), info)
        session.out.say((EARLIER_STEP, "dim"))


def show_ending(session: Session, info: WorkflowInfo) -> Exit:
    """How a workflow that we waited for ended, if it did."""
    if not info.finished_at:
        session.out.say((info.id, "bold"), " is still ", status(info.status), ".")
        session.offer("To go on waiting", "wait", info.id)
        return Exit.UNFINISHED
    after = f" after {took(info)}" if info.started_at else ""
    session.out.say((info.id, "bold"), " ended as ", status(info.status), f"{after}.")
    if info.status == Status.SUCCESS:
        session.out.block(format_value(info.result, _VALUE_WIDTH), indent=2)
        return Exit.OK
    if info.error:
        show_message(session.out, f"{info.error.type}: {info.error.message}")
    session.offer("To look at it", "show", info.id)
    if info.error and not info.forked_to:
        offer_remedies(session, info.error.remedies, info.id, [])
    return Exit.FAILED
