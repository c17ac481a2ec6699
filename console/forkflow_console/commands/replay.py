"""`forkflow export` and `forkflow replay`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from forkflow_console.commands import RUN, cli
from forkflow_console.exits import Exit
from forkflow_console.options import DEFAULT_SCHEMA, EVERYTHING, POSITIVE, Json, Schema, Selection, Url, option


@cli.command(group=RUN, sort_key=20, version_flags=())
async def export(
    file: Annotated[Path, Parameter(help="Where to write. It will hold your data, so only you may read it.")],
    /,
    *,
    selection: Selection = EVERYTHING,
    limit: Annotated[int | None, option("Only this many, the newest.", "N"), Parameter(alias="-n"), POSITIVE] = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Write workflows' histories to a file, for `replay`."""
    from forkflow import NotFound
    from forkflow_console.terminal.selecting import check_names, select
    from forkflow_console.terminal.session import open_session
    from forkflow_console.text import format_count

    async with open_session(url, schema, json) as session:
        selected = await select(session, selection)
        try:
            with session.err.busy("Exporting"):
                count = await session.client.export(selected.filter, file, limit=limit)
        except NotFound:
            await check_names(session.client, selected.filter)
            raise
        done = f"Exported {format_count(count, 'history', 'histories')} to {file}"
        session.show({"exported": count, "file": str(file)}, lambda: session.out.say(done))
    return selected.exit()


@cli.command(group=RUN, sort_key=21, version_flags=())
def replay(
    app: Annotated[str, Parameter(help="The app, as module:app.")],
    file: Annotated[Path, Parameter(help="What `export` wrote.")],
    /,
    *,
    json: Json = False,
) -> Exit:
    """Check that an app's code fits exported histories.

    It needs no database and executes no step. Exits with 0 if all fit, 5 if some don't, and 1 if it couldn't check.
    """
    import asyncio
    import sys
    from contextlib import redirect_stdout

    from forkflow import check_replay
    from forkflow_console.terminal.documents import print_document
    from forkflow_console.terminal.screen import Screen
    from forkflow_workers.processes.loading import load_app

    with redirect_stdout(sys.stderr):  # the app's own code may print
        report = asyncio.run(check_replay(load_app(app), file))
    if json:
        print_document(report)
    else:
        Screen().block(str(report))
    return Exit.OK if report else Exit.FAILED
