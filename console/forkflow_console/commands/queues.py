"""`forkflow queues`."""

from typing import Annotated

from cyclopts import Parameter

from forkflow_console.commands import MANAGE, family
from forkflow_console.options import DEFAULT_SCHEMA, Json, Reason, Schema, Url, option

queues = family("queues", "List queues, and pause, resume or limit one.", MANAGE, 5)

Name = Annotated[str, Parameter(help="The queue's name.")]
Force = Annotated[bool, option("Go ahead even if no such queue is known.")]


@queues.default
@queues.command(name="list")
async def list_(*, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """List the queues that are declared or have work."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.parts import COUNT_TO
    from forkflow_console.views.system import show_queues

    async with open_session(url, schema, json) as session:
        found = await session.client.queues(count_to=COUNT_TO)
        session.show(found, lambda: show_queues(session.out, found))


@queues.command
async def pause(
    name: Name,
    /,
    *,
    reason: Reason = None,
    force: Force = False,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Let none of its workflows start or wake. Those running go on."""
    from forkflow_console.actions.queues import changing
    from forkflow_console.terminal.session import open_session

    async with (
        open_session(url, schema, json) as session,
        changing(session, name, "pause", reason, force=force) as queue,
    ):
        await queue.pause()


@queues.command
async def resume(
    name: Name,
    /,
    *,
    reason: Reason = None,
    force: Force = False,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Let its workflows run again."""
    from forkflow_console.actions.queues import changing
    from forkflow_console.terminal.session import open_session

    async with (
        open_session(url, schema, json) as session,
        changing(session, name, "resume", reason, force=force) as queue,
    ):
        await queue.resume()


@queues.command
async def limit(
    name: Name,
    /,
    *,
    concurrency: Annotated[str | None, option("How many may run at once. `none` lifts a limit.", "N")] = None,
    rate: Annotated[str | None, option("How fast they may start: 50/s, 100/m.", "RATE")] = None,
    key_concurrency: Annotated[str | None, option("Likewise, for each key.", "N")] = None,
    key_rate: Annotated[str | None, option("Likewise, for each key.", "RATE")] = None,
    reason: Reason = None,
    force: Force = False,
    json: Json = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Change its limits, until the code declares other ones."""
    from forkflow_console.actions.queues import changing, set_limits
    from forkflow_console.terminal.session import open_session

    typed = {"concurrency": concurrency, "rate": rate, "key_concurrency": key_concurrency, "key_rate": key_rate}
    async with (
        open_session(url, schema, json) as session,
        changing(session, name, "limit", reason, force=force) as queue,
    ):
        await set_limits(session, queue, typed)
