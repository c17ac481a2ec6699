"""`forkflow history`."""

from typing import Annotated

from forkflow_console.commands import INSPECT, cli
from forkflow_console.options import DEFAULT_SCHEMA, POSITIVE, Json, Limit, Schema, Url, option


@cli.command(group=INSPECT, sort_key=6)
async def history(
    *,
    limit: Limit = 30,
    before: Annotated[int | None, option("Go on from this number, the last of the page before.", "N"), POSITIVE] = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """List who did what, when and why, newest first."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.history import show_actions

    async with open_session(url, schema, json) as session:
        found = await session.client.actions(before=before, limit=limit)
        session.show(found, lambda: show_actions(session.out, found))
