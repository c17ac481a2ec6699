"""`list`, `show` and `failures`."""

from collections.abc import AsyncIterator

from forkflow import Filter, WorkflowInfo
from forkflow_console.exits import Exit
from forkflow_console.explaining import explain
from forkflow_console.options import Selection
from forkflow_console.terminal.documents import as_object, print_array
from forkflow_console.terminal.flags import Flag
from forkflow_console.terminal.selecting import check_names, select
from forkflow_console.terminal.session import Session
from forkflow_console.text import visible
from forkflow_console.views.effects import show_first_effects
from forkflow_console.views.failures import show_failures
from forkflow_console.views.history import show_history
from forkflow_console.views.listing import DETAIL_WIDTH, show_workflows
from forkflow_console.views.messages import show_unread
from forkflow_console.views.parts import COUNT_TO, FOLD
from forkflow_console.views.steps import find_step, show_step, show_steps
from forkflow_console.views.workflow import offer_next, show_children, show_error, show_facts, show_lineage

_ROWS_AT_ONCE = 1000


async def list_workflows(
    session: Session, typed: Selection, *, limit: int | None, after: str | None, oldest_first: bool, quiet: bool
) -> Exit:
    selected = await select(session, typed)
    last_id, has_more = None, False

    async def page() -> AsyncIterator[WorkflowInfo]:
        nonlocal last_id, has_more
        count, fold = 0, None if session.json else DETAIL_WIDTH
        async for info in session.client.list(
            selected.filter, newest_first=not oldest_first, after=after, limit=limit and limit + 1, fold=fold
        ):
            if not (has_more := count == limit):
                count, last_id = count + 1, info.id
                yield info

    if session.json:
        await print_array(page())
    elif quiet:
        async for info in page():
            print(visible(info.id))
    else:
        await _print_tables(session, page())
    if last_id is None:
        await check_names(session.client, selected.filter)
        session.err.say("There are no workflows." if selected.is_everything and not after else "No workflow matches.")
    elif has_more:
        paging: list[Flag] = [("--limit", str(limit)), ("--after", last_id)]
        paging += [
            (flag, None) for flag, is_set in (("--oldest-first", oldest_first), ("--json", session.json)) if is_set
        ]
        command = session.command("list", flags=[*selected.flags(), *paging])
        session.err.offer("There are more. --all lists them all, and this the next page", command)
    return selected.exit()


async def _print_tables(session: Session, workflows: AsyncIterator[WorkflowInfo]) -> None:
    rows = []
    async for info in workflows:
        rows.append(info)
        if len(rows) == _ROWS_AT_ONCE:
            show_workflows(session.out, rows)
            rows = []
    if rows:
        show_workflows(session.out, rows)


async def show_workflow(session: Session, id: str, *, start: int | None, limit: int | None, full: bool) -> None:
    client = session.client
    info = await client.get(id, fold=None if full or session.json else FOLD)
    lineage = await client.lineage(id, fold=1)
    if session.json:
        children = client.list(Filter(parent=id), limit=COUNT_TO, fold=1)
        related = {
            "step_count": await client.count_steps(id),
            "steps": await client.steps(id, start=start or 0, limit=limit),
            "attempts": await client.attempts(id),
            "explanation": (await explain(client, info)).sentence,
            "history": await client.actions("workflow", id),
            "unread": await client.unread(id, limit=COUNT_TO),
            "lineage": [_mention(each) for each in lineage],
            "children": [_mention(each) async for each in children],
        }
        session.document(as_object(info) | related)
        return
    show_facts(session.out, info, await explain(client, info), full=full)
    await show_steps(session, info, start, limit)
    if info.error:
        show_error(session.out, info.error, info.failed_step, full=full)
    await show_first_effects(session, id)
    await show_unread(session, id)
    if len(lineage) > 1:
        show_lineage(session.out, lineage, id)
    await show_children(session, id)
    await show_history(session, "workflow", id)
    await offer_next(session, info)


def _mention(info: WorkflowInfo) -> dict[str, object]:
    return {name: getattr(info, name) for name in ("id", "workflow", "status", "version", "forked_from", "is_branch")}


async def show_one_step(session: Session, id: str, position: int) -> None:
    step = await find_step(session, id, position)
    attempts = await session.client.attempts(id)
    session.show(step, lambda: show_step(session.out, step, attempts))


async def list_failures(session: Session, typed: Selection, limit: int) -> Exit:
    selected = await select(session, typed)
    if not (groups := await session.client.failures(selected.filter)):
        await check_names(session.client, selected.filter)
    if session.json:
        session.document(groups)
    elif groups:
        await show_failures(session, selected, groups, limit)
    else:
        session.out.say((f"No unrecovered failures{'' if selected.is_everything else ' match'}.", "green"))
    return selected.exit()
