"""What operators did."""

from forkflow import ActionInfo
from forkflow_console.terminal.screen import Screen
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_time, shorten
from forkflow_console.text.states import actor
from forkflow_console.views.parts import FOLD

_LATEST = 50


def show_actions(screen: Screen, actions: list[ActionInfo], *, of_one: bool = False) -> None:
    screen.table(
        ["#", "WHEN", "WHO", "ACTION", "ON", "WHY"],
        (
            [
                "" if of_one else str(each.number),
                format_time(each.at),
                actor(each),
                each.verb,
                "" if of_one else f"{each.kind} {each.subject}",
                shorten(each.reason or "", FOLD),
            ]
            for each in actions
        ),
        indent=2 * of_one,
        empty="No action has been recorded.",
    )


async def show_history(session: Session, kind: str, subject: str) -> None:
    if actions := await session.client.actions(kind, subject, limit=_LATEST):
        session.out.heading("History", "newest first")
        show_actions(session.out, actions, of_one=True)
