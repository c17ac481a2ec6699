"""`forkflow schedules`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from forkflow_console.commands import MANAGE, family
from forkflow_console.options import DEFAULT_SCHEMA, Json, Reason, Schema, Url, Yes, option

schedules = family("schedules", "List schedules, and create, change, trigger or delete one.", MANAGE, 6)

Name = Annotated[str, Parameter(help="The schedule's name.")]
Input = Annotated[str, Parameter(help="The workflow's arguments, as `name=value` or a JSON object.")]
CatchUp = Literal["latest", "all", "none"]


@schedules.default
@schedules.command(name="list")
async def list_(*, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """List the schedules."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.system import show_schedules

    async with open_session(url, schema, json) as session:
        found = await session.client.schedules()
        session.show(found, lambda: show_schedules(session.out, found))


@schedules.command
async def create(
    name: Name,
    cron: Annotated[str, Parameter(help="When it fires, as a cron expression.")],
    workflow: Annotated[str, Parameter(help="The workflow's name.")],
    /,
    *input: Input,
    timezone: Annotated[str, option("The zone that the expression is in. Default: UTC.", "ZONE")] = "UTC",
    catch_up: Annotated[
        CatchUp, option("Which missed ticks run: latest (the default), all or none.", "WHICH")
    ] = "latest",
    reason: Reason = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Make a schedule that no code declares."""
    from forkflow import Call
    from forkflow_console.terminal.session import open_session
    from forkflow_console.text import parse_mapping
    from forkflow_console.views.system import show_schedules

    async with open_session(url, schema, json, migrate=True) as session:
        call = Call(workflow, **parse_mapping(input))
        info = await (
            await session.client.create_schedule(name, cron, call, timezone=timezone, catch_up=catch_up)
        ).get()
        await session.client.record_action("create", "schedule", name, reason=reason)
        session.show(info, lambda: show_schedules(session.out, [info]))


@schedules.command
async def update(
    name: Name,
    /,
    *input: Input,
    workflow: Annotated[str | None, option("Start this, with the arguments given and no options.", "NAME")] = None,
    cron: Annotated[str | None, option("Another cron expression.", "CRON")] = None,
    timezone: Annotated[str | None, option("Another time zone.", "ZONE")] = None,
    catch_up: Annotated[CatchUp | None, option("Which missed ticks run: latest, all or none.", "WHICH")] = None,
    reason: Reason = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Change a schedule that was created at run time."""
    from forkflow import Call, InvalidArgument
    from forkflow_console.terminal.session import open_session
    from forkflow_console.text import parse_mapping
    from forkflow_console.views.system import show_schedules

    if input and workflow is None:
        raise InvalidArgument("New arguments replace the whole call, so give --workflow too.")
    call = None if workflow is None else Call(workflow, **parse_mapping(input))
    async with open_session(url, schema, json) as session:
        await (schedule := session.client.schedule(name)).update(cron, call, timezone=timezone, catch_up=catch_up)
        await session.client.record_action("update", "schedule", name, reason=reason)
        info = await schedule.get()
        session.show(info, lambda: show_schedules(session.out, [info]))


@schedules.command
async def delete(
    name: Name,
    /,
    *,
    yes: Yes = False,
    reason: Reason = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Delete a schedule that no live worker declares. Asks."""
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        info = await (schedule := session.client.schedule(name)).get()
        session.confirm(f"Delete the schedule {name}, which starts {info.workflow} at {info.cron}?", yes=yes)
        await schedule.delete()
        await session.client.record_action("delete", "schedule", name, reason=reason)
        session.show(info, lambda: session.out.say("Deleted ", (name, "bold"), "."))


@schedules.command
async def pause(
    name: Name, /, *, reason: Reason = None, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA
) -> None:
    """Start nothing at its ticks."""
    await _set_paused(name, reason, url, schema, paused=True, json=json)


@schedules.command
async def resume(
    name: Name, /, *, reason: Reason = None, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA
) -> None:
    """Go on. The ticks missed meanwhile follow its `catch_up`."""
    await _set_paused(name, reason, url, schema, paused=False, json=json)


@schedules.command
async def trigger(
    name: Name, /, *, reason: Reason = None, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA
) -> None:
    """Start one run now, besides the ticks."""
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        handle = await session.client.schedule(name).trigger()
        await session.client.record_action("trigger", "schedule", name, reason=reason)
        session.document(await handle.get())
        session.out.say("Started ", (handle.id, "bold"))
        session.offer("To wait for it", "wait", handle.id)


@schedules.command
async def backfill(
    name: Name,
    /,
    *,
    start: Annotated[str, option("The first moment: 3d (ago), a date or an ISO timestamp.", "TIME", name="--from")],
    end: Annotated[str, option("The last moment. Default: now.", "TIME", name="--to")] = "now",
    yes: Yes = False,
    reason: Reason = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Start the ticks of a stretch of time that haven't run. Asks."""
    from forkflow_console.terminal.selecting import naming_flags
    from forkflow_console.terminal.session import open_session
    from forkflow_console.text import format_count, format_time, parse_time, read_field

    with naming_flags({}):
        first, last = read_field("from", parse_time, start), read_field("to", parse_time, end)
    async with open_session(url, schema, json) as session:
        schedule = session.client.schedule(name)
        info = await schedule.get()
        session.out.say(f"{info.workflow} runs at {info.cron} in {info.timezone}.")
        session.confirm(f"Start every tick from {format_time(first)} to {format_time(last)}?", yes=yes)
        handles = await schedule.backfill(first, last)
        await session.client.record_action("backfill", "schedule", name, reason=reason)
        session.document([handle.id for handle in handles])
        session.out.say(f"{format_count(len(handles), 'tick')} in all. Those that hadn't run are enqueued.")


async def _set_paused(name: str, reason: str | None, url: str | None, schema: str, *, paused: bool, json: bool) -> None:
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.system import show_schedules

    async with open_session(url, schema, json) as session:
        schedule = session.client.schedule(name)
        await (schedule.pause() if paused else schedule.resume())
        await session.client.record_action("pause" if paused else "resume", "schedule", name, reason=reason)
        info = await schedule.get()
        session.show(info, lambda: show_schedules(session.out, [info]))
