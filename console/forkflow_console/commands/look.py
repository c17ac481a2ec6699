"""`forkflow list`, `show`, `effects`, `compare` and `wait`."""

from typing import Annotated

from cyclopts import Parameter

from forkflow_console.commands import INSPECT, cli
from forkflow_console.exits import Exit
from forkflow_console.options import (
    DEFAULT_SCHEMA,
    EVERYTHING,
    NOT_NEGATIVE,
    POSITIVE,
    Id,
    Json,
    Limit,
    Schema,
    Selection,
    Timeout,
    Url,
    option,
)

_PAGE = 30


@cli.command(name="list", group=INSPECT, sort_key=1, version_flags=())
async def list_(
    *,
    limit: Annotated[
        int | None,
        option(f"Show at most this many. Default: {_PAGE}, or all with --quiet or --json.", "N"),
        POSITIVE,
        Parameter(alias="-n"),
    ] = None,
    all: Annotated[bool, option("Show every match.")] = False,
    after: Annotated[str | None, option("Go on from this id, the last of the page before.", "ID")] = None,
    oldest_first: Annotated[bool, option("Begin with the oldest.")] = False,
    quiet: Annotated[bool, option("Print only the ids."), Parameter(alias="-q")] = False,
    json: Json = False,
    selection: Selection = EVERYTHING,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """List workflows, newest first."""
    from forkflow_console.actions.looking import list_workflows
    from forkflow_console.terminal.session import open_session

    # A script that reads a part of the list would take it for the whole.
    most = limit or (None if all or quiet or json else _PAGE)
    async with open_session(url, schema, json) as session:
        return await list_workflows(session, selection, limit=most, after=after, oldest_first=oldest_first, quiet=quiet)


@cli.command(group=INSPECT, sort_key=2)
async def show(
    id: Id,
    /,
    *,
    step: Annotated[int | None, option("Show only the step at this position, in full.", "N"), NOT_NEGATIVE] = None,
    start: Annotated[int | None, option("Show the steps from this position on.", "N"), NOT_NEGATIVE] = None,
    limit: Annotated[int | None, option("Show at most this many steps.", "N"), POSITIVE] = None,
    full: Annotated[bool, option("Show its input, result and traceback whole.")] = False,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Show a workflow's steps, error, lineage and children."""
    from forkflow_console.actions.looking import show_one_step, show_workflow
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        if step is None:
            await show_workflow(session, id, start=start, limit=limit, full=full)
        else:
            await show_one_step(session, id, step)


@cli.command(group=INSPECT, sort_key=3)
async def effects(id: Id, /, *, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """List the effects of a workflow's tree, oldest first."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.effects import show_effects
    from forkflow_console.views.parts import FOLD

    async with open_session(url, schema, json) as session:
        found = await session.client.effects(id, fold=None if json else FOLD)
        session.show(found, lambda: show_effects(session.out, found))


@cli.command(group=INSPECT, sort_key=4)
async def compare(
    id: Id,
    /,
    *,
    source: Annotated[str | None, option("Compare with this workflow. Default: the fork's source.", "ID")] = None,
    limit: Limit = 50,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Compare a fork with its source, step by step."""
    from forkflow_console import comparing
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.listing import DETAIL_WIDTH
    from forkflow_console.views.steps import show_comparison

    async with open_session(url, schema, json) as session:
        if json:
            session.document(await session.client.compare(id, source))
        else:
            show_comparison(session.out, await comparing.compare(session.client, id, source, DETAIL_WIDTH), limit)


@cli.command(group=INSPECT, sort_key=5)
async def wait(
    id: Id, /, *, timeout: Timeout = None, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA
) -> Exit:
    """Wait for a workflow to end, and print its result."""
    from forkflow_console.actions.starting import follow
    from forkflow_console.terminal.session import open_session
    from forkflow_console.terminal.waiting import read_timeout

    async with open_session(url, schema, json) as session:
        return await follow(session, id, read_timeout(timeout))
