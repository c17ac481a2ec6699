"""`doubts` and `settle`."""

from forkflow_console.actions.forking import confirm_and_watch, make_and_show_plan, read_options
from forkflow_console.exits import Exit
from forkflow_console.fork_options import Caution, Conduct, Export
from forkflow_console.options import Selection
from forkflow_console.settling import Reading, settle_matches
from forkflow_console.terminal.errors import Refused
from forkflow_console.terminal.id_files import read_file
from forkflow_console.terminal.selecting import naming_flags, select
from forkflow_console.terminal.session import Session
from forkflow_console.views.effects import show_doubts


async def list_doubts(session: Session, typed: Selection, limit: int) -> Exit:
    selected = await select(session, typed)
    doubts = await session.client.doubts(selected.filter)
    session.show(doubts, lambda: show_doubts(session, doubts, limit, selected.flags()))
    return selected.exit()


async def settle_from(
    session: Session,
    path: str,
    typed: Selection,
    export: Export,
    caution: Caution,
    conduct: Conduct,
    given: dict[str, str | None],
) -> Exit:
    options, selected = read_options(vars(caution) | given), await select(session, typed)
    reading = Reading(**{name: value for name, value in vars(export).items() if value is not None})
    with naming_flags({"export": repr(path)}):
        settlement = await settle_matches(session.client, selected.filter, read_file(path), reading)
    for note in settlement.notes:
        session.out.say(note)
    session.out.say()
    order = settlement.order(options)
    plan = await make_and_show_plan(session, order, conduct)
    document = {"notes": settlement.notes, "plan": plan}
    if plan.forked and not conduct.dry_run:
        is_piped = path == "-" or selected.used_stdin
        return selected.exit(await confirm_and_watch(session, order, plan, conduct, document, stdin_is_data=is_piped))
    session.document(document)
    if not plan.forked:
        raise Refused("The export settles none of them, so nothing was changed.")
    session.out.say("Nothing was changed.")
    return Exit.FAILED if plan.problems else Exit.OK
