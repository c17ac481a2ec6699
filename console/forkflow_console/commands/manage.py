"""`forkflow start`, `send`, `cancel` and `purge`."""

from typing import Annotated, Any

from cyclopts import Parameter

from forkflow_console.commands import MANAGE, cli
from forkflow_console.exits import Exit
from forkflow_console.options import (
    DEFAULT_SCHEMA,
    EVERYTHING,
    DryRun,
    Id,
    Ids,
    Json,
    Reason,
    Schema,
    Selection,
    Url,
    Yes,
    option,
)


@cli.command(group=MANAGE, sort_key=1, version_flags=())
async def start(
    workflow: Annotated[str, Parameter(help="The workflow's name.")],
    /,
    *input: Annotated[str, Parameter(help="Its arguments, as `name=value` or a JSON object.")],
    id: Annotated[str | None, option("Its id. Starting the same id again does nothing.", "ID")] = None,
    queue: Annotated[str | None, option("The queue to put it in.", "NAME")] = None,
    priority: Annotated[int | None, option("A higher one starts sooner.", "N")] = None,
    delay: Annotated[str | None, option("Start it after this long.", "DURATION")] = None,
    timeout: Annotated[str | None, option("Fail it if it runs for longer.", "DURATION")] = None,
    version: Annotated[str | None, option("Run it only on this version.", "VERSION")] = None,
    attribute: Annotated[list[str] | None, option("A `name=value` to find it by.", "PAIR")] = None,
    key: Annotated[str | None, option("Its key for per-key limits.", "KEY")] = None,
    dedupe: Annotated[str | None, option("Start nothing while a live one has this key.", "KEY")] = None,
    debounce: Annotated[str | None, option("With --dedupe, wait for this long a lull.", "DURATION")] = None,
    wait: Annotated[bool, option("Wait for it to end, and print its result.")] = False,
    force: Annotated[bool, option("Start it even if its name looks like a typo.")] = False,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Start a workflow."""
    from forkflow import Call
    from forkflow_console.actions import starting
    from forkflow_console.terminal.session import open_session
    from forkflow_console.terminal.waiting import read_duration
    from forkflow_console.text import parse_mapping

    call: Call[Any] = Call(workflow, **parse_mapping(input)).options(
        id=id,
        queue=queue,
        priority=priority,
        delay=read_duration("delay", delay),
        timeout=read_duration("timeout", timeout),
        version=version,
        attributes=parse_mapping(attribute) if attribute else None,
        key=key,
        dedupe=dedupe,
        debounce=read_duration("debounce", debounce),
    )
    async with open_session(url, schema, json, migrate=True) as session:
        return await starting.start(session, call, wait=wait, force=force)


@cli.command(group=MANAGE, sort_key=2)
async def send(
    id: Id,
    topic: Annotated[str, Parameter(help="The topic that it receives on.")],
    value: Annotated[str, Parameter(help="JSON, or plain text.")] = "null",
    /,
    *,
    key: Annotated[str | None, option("A second message with the same key is ignored.", "KEY")] = None,
    start: Annotated[str | None, option("Start this workflow under the id, if there is none.", "WORKFLOW")] = None,
    input: Annotated[list[str] | None, option("With --start, an argument as `name=value`.", "PAIR")] = None,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Send a message to a workflow, or to its latest fork."""
    from forkflow import Call, InvalidArgument
    from forkflow_console.terminal.session import open_session
    from forkflow_console.text import parse_mapping, parse_value

    if input and not start:
        raise InvalidArgument("--input gives the arguments of the workflow that --start names, so it needs --start.")
    call: Call[Any] | None = Call(start, **parse_mapping(input or ())) if start else None
    async with open_session(url, schema, json) as session:
        is_sent = await session.client.send(id, topic, parse_value(value), key=key, start=call)
        target = await session.client.get((await session.client.handle(id).latest()).id, fold=1)
        session.document({"id": target.id, "topic": topic, "status": target.status})
        if not is_sent:
            session.err.warn(f"{target.id} has ended as {target.status}, so nothing was sent.")
            return Exit.REFUSED
        session.out.say(f"Sent {topic} to ", (target.id, "bold"), ".")
        if target.finished_at:
            session.err.warn(f"It has ended as {target.status}, so only a fork of it could still receive the message.")
        return Exit.OK


@cli.command(group=MANAGE, sort_key=3, version_flags=())
async def cancel(
    *ids: Ids,
    force: Annotated[bool, option("End them at once, with no clean-up.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    json: Json = False,
    selection: Selection = EVERYTHING,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Cancel workflows with their children. Asks, unless it is one id."""
    from forkflow_console.actions import removing
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        return await removing.cancel(session, ids, selection, force=force, reason=reason, yes=yes, dry_run=dry_run)


@cli.command(group=MANAGE, sort_key=4, version_flags=())
async def purge(
    *ids: Ids,
    older_than: Annotated[str | None, option("Only what ended this long ago, such as 30d.", "DURATION")] = None,
    include_failures: Annotated[bool, option("Delete unrecovered failures too.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    json: Json = False,
    selection: Selection = EVERYTHING,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> Exit:
    """Delete ended workflows with their forks and children. Asks."""
    from forkflow_console.actions import removing
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        return await removing.purge(
            session,
            ids,
            selection,
            older_than=older_than,
            keep_failures=not include_failures,
            reason=reason,
            yes=yes,
            dry_run=dry_run,
        )
