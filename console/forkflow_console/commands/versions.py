"""`forkflow versions` and `forkflow upgrade`."""

from typing import Annotated

from cyclopts import Parameter

from forkflow_console.commands import MANAGE, cli, family
from forkflow_console.exits import Exit
from forkflow_console.options import DEFAULT_SCHEMA, EVERYTHING, Ids, Json, Reason, Schema, Selection, Url, Yes, option

versions = family("versions", "List versions, and choose the current one.", MANAGE, 7)


@versions.default
@versions.command(name="list")
async def list_(*, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """List the versions that have had a worker, newest first."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.versions import show_versions

    async with open_session(url, schema, json) as session:
        found = await session.client.versions()
        session.show(found, lambda: show_versions(session.out, found))


@versions.command
async def set_current(
    name: Annotated[str, Parameter(help="A version that has a live worker.")],
    /,
    *,
    reason: Reason = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Send new workflows to this version, and apply its queues and schedules."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.versions import show_versions

    async with open_session(url, schema, json) as session:
        await session.client.set_current_version(name)
        await session.client.record_action("make current", "version", name, reason=reason)
        live = [each for each in await session.client.versions() if each.workers]
        session.show(live, lambda: show_versions(session.out, live))


@cli.command(group=MANAGE, sort_key=8, version_flags=())
async def upgrade(
    *ids: Ids,
    to: Annotated[str | None, option("The version to move them to. Default: the current one.", "VERSION")] = None,
    reason: Reason = None,
    yes: Yes = False,
    json: Json = False,
    selection: Selection = EVERYTHING,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Move live workflows to another version. Asks, unless it is one id."""
    from forkflow_console.actions import upgrading
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        return await upgrading.upgrade(session, ids, selection, to=to, reason=reason, yes=yes)
