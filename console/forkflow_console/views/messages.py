"""A workflow's unread messages."""

from forkflow_console.terminal.session import Session
from forkflow_console.text import format_value
from forkflow_console.views.parts import FOLD, when

_SHOWN = 10
_VALUE_WIDTH = 200


async def show_unread(session: Session, id: str) -> None:
    if messages := await session.client.unread(id, limit=_SHOWN + 1, fold=FOLD):
        session.out.heading("Unread messages", "--json shows more" if len(messages) > _SHOWN else "")
        rows = (
            [each.topic, when(each.sent_at) or "", format_value(each.value, _VALUE_WIDTH)] for each in messages[:_SHOWN]
        )
        session.out.table(["TOPIC", "SENT", "VALUE"], rows, clip=True, indent=2)
