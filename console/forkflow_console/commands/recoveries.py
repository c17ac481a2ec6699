"""`forkflow recoveries`."""

from typing import Annotated

from cyclopts import Parameter

from forkflow_console.commands import RECOVER, family
from forkflow_console.exits import Exit
from forkflow_console.options import DEFAULT_SCHEMA, Json, Limit, Schema, Timeout, Url, option

recoveries = family("recoveries", "List bulk forks, and watch, pause, resume or cancel one.", RECOVER, 3)

RecoveryId = Annotated[str, Parameter(help="The recovery's id.")]


@recoveries.default
@recoveries.command(name="list")
async def list_(*, limit: Limit = 10, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """List recoveries, newest first."""
    from forkflow_console.actions.recoveries import list_recoveries
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        await list_recoveries(session, limit)


@recoveries.command
async def show(id: RecoveryId, /, *, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """Say who made it and how, and how far it has got."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.recovery import show_record

    async with open_session(url, schema, json) as session:
        info = await session.client.recovery(id).get()
        session.show(info, lambda: show_record(session, info))


@recoveries.command
async def watch(
    id: RecoveryId, /, *, timeout: Timeout = None, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA
) -> Exit:
    """Show its progress until it ends or pauses."""
    from forkflow_console.actions import recoveries
    from forkflow_console.terminal.session import open_session
    from forkflow_console.terminal.waiting import read_timeout

    async with open_session(url, schema, json) as session:
        return await recoveries.watch(session, session.client.recovery(id), read_timeout(timeout))


@recoveries.command
async def pause(
    id: RecoveryId,
    /,
    *,
    reason: Annotated[str | None, option("Why, for whoever looks next.", "TEXT")] = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Make no more forks, and hold those that haven't started."""
    from forkflow_console.actions.recoveries import report
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        recovery = session.client.recovery(id)
        await (recovery.pause(reason) if reason else recovery.pause())
        await report(session, recovery)


@recoveries.command
async def resume(
    id: RecoveryId,
    /,
    *,
    no_wait: Annotated[bool, option("Don't watch it afterwards.")] = False,
    timeout: Timeout = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Go on from a pause, a failed canary or a hold, and watch."""
    from forkflow_console.actions import recoveries
    from forkflow_console.terminal.session import open_session
    from forkflow_console.terminal.waiting import read_timeout

    patience = read_timeout(timeout)
    async with open_session(url, schema, json) as session:
        recovery = session.client.recovery(id)
        await recovery.resume()
        if not no_wait:
            return await recoveries.watch(session, recovery, patience)
        await recoveries.report(session, recovery)
        return Exit.OK


@recoveries.command
async def cancel(id: RecoveryId, /, *, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """Stop it for good. Those that it hasn't run are failures again."""
    from forkflow_console.actions.recoveries import report
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        recovery = session.client.recovery(id)
        await report(session, recovery, await recovery.cancel())
