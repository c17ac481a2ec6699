"""`forkflow recoveries`."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from forkflow_console.commands import RECOVER, family
from forkflow_console.exits import Exit
from forkflow_console.options import DEFAULT_SCHEMA, Json, Limit, Reason, Schema, Timeout, Url, Yes, option

recoveries = family("recoveries", "List bulk forks, and watch or steer one.", RECOVER, 3)

RecoveryId = Annotated[str, Parameter(help="The recovery's id, or its first 8 characters.")]
NoWait = Annotated[bool, option("Don't watch it afterwards.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ControlFlags:
    reason: Reason = None
    by: Annotated[str | None, option("Who, for the record. Default: user@host.", "NAME")] = None
    revision: Annotated[int | None, option("Refuse if it has been steered since it had this revision.", "N")] = None


_UNSIGNED = ControlFlags()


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
    """Say who did what to it, and how far it has got."""
    from forkflow_console.actions import recoveries

    async with recoveries.opened(id, url, schema, json) as (session, recovery):
        await recoveries.show(session, recovery)


@recoveries.command
async def watch(
    id: RecoveryId, /, *, timeout: Timeout = None, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA
) -> Exit:
    """Show its progress until it ends or pauses."""
    from forkflow_console.actions import recoveries

    async with recoveries.opened(id, url, schema, json) as (session, recovery):
        return await recoveries.watch(session, recovery, timeout)


@recoveries.command
async def held(
    id: RecoveryId,
    /,
    *,
    csv: Annotated[str | None, option("Write every call to this file.", "FILE")] = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Summarise what its held calls are about to be made with."""
    from forkflow_console.actions import recoveries

    async with recoveries.opened(id, url, schema, json) as (session, recovery):
        await recoveries.show_held(session, recovery, csv)


@recoveries.command
async def pause(
    id: RecoveryId,
    /,
    *,
    answer: ControlFlags = _UNSIGNED,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Make no more forks, and keep back those that haven't started."""
    from forkflow_console.actions import recoveries

    async with recoveries.opened(id, url, schema, json) as (session, recovery):
        await recovery.pause(**vars(answer))
        await recoveries.report(session, recovery)


@recoveries.command
async def resume(
    id: RecoveryId,
    /,
    *,
    answer: ControlFlags = _UNSIGNED,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Go on from a pause or a failed canary, and watch."""
    from forkflow_console.actions import recoveries

    async with recoveries.opened(id, url, schema, json) as (session, recovery):
        return await recoveries.go_on(
            session, recovery, lambda: recovery.resume(**vars(answer)), timeout, no_wait=no_wait
        )


@recoveries.command
async def release(
    id: RecoveryId,
    /,
    *,
    answer: ControlFlags = _UNSIGNED,
    yes: Yes = False,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Let its held calls be made, and watch. Asks."""
    from forkflow_console.actions import recoveries

    async with recoveries.opened(id, url, schema, json) as (session, recovery):
        return await recoveries.go_on(
            session,
            recovery,
            lambda: recoveries.release(session, recovery, **vars(answer), yes=yes),
            timeout,
            no_wait=no_wait,
        )


@recoveries.command
async def cancel(
    id: RecoveryId,
    /,
    *,
    answer: ControlFlags = _UNSIGNED,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Stop it for good. Those that it hasn't run are failures again."""
    from forkflow_console.actions import recoveries

    async with recoveries.opened(id, url, schema, json) as (session, recovery):
        await recoveries.report(session, recovery, await recovery.cancel(**vars(answer)))
