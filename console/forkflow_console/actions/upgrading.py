"""`upgrade`. It asks first, unless it is given one id."""

from forkflow_console.exits import Exit
from forkflow_console.options import Selection
from forkflow_console.terminal.selecting import check_names, select
from forkflow_console.terminal.session import Session
from forkflow_console.terminal.waiting import on_interrupt
from forkflow_console.text import format_count
from forkflow_console.views.versions import show_upgrade

_INTERRUPTED = "Interrupted. Workers finish an upgrade that was stored, and asking again is safe. To see what is left"


async def upgrade(
    session: Session, ids: tuple[str, ...], typed: Selection, *, to: str | None, reason: str | None, yes: bool
) -> Exit:
    selected = await select(session, typed, ids)
    if selected.only_id is None:
        if not await session.client.count(selected.filter, at_most=1):
            await check_names(session.client, selected.filter)
        which = "every live workflow" if selected.is_everything else "the live workflows that match"
        question = f"Upgrade {which} to {to or 'the current version'}?"
        session.confirm(question, yes=yes, stdin_is_data=selected.used_stdin)
    with on_interrupt(session, _INTERRUPTED, "doctor"), session.err.busy("Upgrading"):
        result = await session.client.upgrade(selected.only_id or selected.filter, to)
    moved = f"of {format_count(result.upgraded, 'workflow')}"
    await session.client.record_action("upgrade", "selection", moved, reason=reason)
    session.show(result, lambda: show_upgrade(session.out, result))
    return Exit.FAILED if result.problems else selected.exit()
