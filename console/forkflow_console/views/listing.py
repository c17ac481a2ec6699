"""Tables of workflows."""

from collections.abc import Iterable

from forkflow import Folded, Status, WorkflowInfo
from forkflow_console.terminal.screen import Part, Screen
from forkflow_console.text import format_age, format_size, format_value, shorten
from forkflow_console.views.parts import status, took

DETAIL_WIDTH = 160


def show_workflows(screen: Screen, workflows: Iterable[WorkflowInfo], *, indent: int = 0) -> None:
    screen.table(
        ["ID", "WORKFLOW", "STATUS", "VERSION", "CREATED", "TOOK", "DETAIL"],
        (
            [
                info.id,
                info.workflow,
                status(info.status),
                info.version or "",
                format_age(info.created_at),
                took(info),
                _detail(info),
            ]
            for info in workflows
        ),
        right=["TOOK"],
        optional=["TOOK", "VERSION", "CREATED"],
        clip=True,
        indent=indent,
    )


def glimpse(value: object) -> str:
    """For a cell that may be clipped, so a folded value's size comes first."""
    if isinstance(value, Folded):
        return f"({format_size(value.size)}) {value.preview}…"
    return format_value(value, DETAIL_WIDTH)


def _detail(info: WorkflowInfo) -> Part:
    if info.forked_to:
        return f"forked to {info.forked_to}", "dim"
    if info.error:
        return shorten(f"{info.failed_step}: {info.error}" if info.failed_step else str(info.error), DETAIL_WIDTH)
    if info.status == Status.SUCCESS:
        return glimpse(info.result), "dim"
    return f"wakes {format_age(info.wake_at)}" if info.wake_at else ""
