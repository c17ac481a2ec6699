"""`forkflow failures` and `forkflow fork`."""

from forkflow_console.commands import RECOVER, cli
from forkflow_console.exits import Exit
from forkflow_console.fork_options import NO_CAUTION, NO_CHANGES, USUAL_CONDUCT, Caution, Changes, Conduct
from forkflow_console.options import (
    DEFAULT_SCHEMA,
    EVERY_SOURCE,
    EVERYTHING,
    Ids,
    Json,
    Limit,
    Schema,
    Selection,
    SourceSelection,
    Url,
)


@cli.command(group=RECOVER, sort_key=1, version_flags=())
async def failures(
    *,
    limit: Limit = 10,
    json: Json = False,
    selection: Selection = EVERYTHING,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Group unrecovered failures by cause, and offer the fix."""
    from forkflow_console.actions.looking import list_failures
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        return await list_failures(session, selection, limit)


@cli.command(group=RECOVER, sort_key=2, version_flags=())
async def fork(
    *ids: Ids,
    conduct: Conduct = USUAL_CONDUCT,
    json: Json = False,
    changes: Changes = NO_CHANGES,
    caution: Caution = NO_CAUTION,
    selection: SourceSelection = EVERY_SOURCE,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Run workflows again from a step, keeping earlier results.

    One id is forked at once. Several ids or a filter make a recovery, which prints its plan, asks, and shows its
    progress. Ctrl-C detaches, and the forks go on.
    """
    from forkflow_console.actions import forking
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        return await forking.fork(session, ids, selection, changes, caution, conduct)
