"""`forkflow doubts` and `forkflow settle`."""

from typing import Annotated

from cyclopts import Parameter

from forkflow_console.commands import RECOVER, cli
from forkflow_console.exits import Exit
from forkflow_console.fork_options import NO_CAUTION, USUAL_CONDUCT, USUAL_EXPORT, Caution, Conduct, Export
from forkflow_console.options import (
    DEFAULT_SCHEMA,
    EVERY_SOURCE,
    EVERYTHING,
    Json,
    Limit,
    Reason,
    Schema,
    Selection,
    SourceSelection,
    Url,
    option,
)


@cli.command(group=RECOVER, sort_key=4, version_flags=())
async def doubts(
    *,
    limit: Limit = 30,
    json: Json = False,
    selection: Selection = EVERYTHING,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """List the effects whose outcome is unknown."""
    from forkflow_console.actions.settling import list_doubts
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        return await list_doubts(session, selection, limit)


@cli.command(group=RECOVER, sort_key=5, version_flags=())
async def settle(
    file: Annotated[
        str, Parameter(help="A provider's export as CSV. `-` is standard input.", allow_leading_hyphen=True)
    ],
    /,
    *,
    export: Export = USUAL_EXPORT,
    version: Annotated[str | None, option("Run the forks on this version.", "VERSION")] = None,
    reason: Reason = None,
    conduct: Conduct = USUAL_CONDUCT,
    json: Json = False,
    caution: Caution = NO_CAUTION,
    selection: SourceSelection = EVERY_SOURCE,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Settle effects in doubt from a provider's export. Asks."""
    from forkflow_console.actions.settling import settle_from
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        return await settle_from(
            session, file, selection, export, caution, conduct, {"version": version, "reason": reason}
        )
