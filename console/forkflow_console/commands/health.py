"""`forkflow workers` and `forkflow doctor`."""

from forkflow_console.commands import INSPECT, cli
from forkflow_console.exits import Exit
from forkflow_console.options import DEFAULT_SCHEMA, Json, Schema, Url


@cli.command(group=INSPECT, sort_key=5)
async def workers(*, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
    """List the live workers."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.system import show_workers

    async with open_session(url, schema, json) as session:
        found = await session.client.workers()
        session.show(found, lambda: show_workers(session.out, found))


@cli.command(group=INSPECT, sort_key=6)
async def doctor(*, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> Exit:
    """Check the database and the workers, and look for work that no worker can run."""
    from forkflow_console.terminal.session import open_session
    from forkflow_console.views.parts import COUNT_TO
    from forkflow_console.views.system import show_checkup

    async with open_session(url, schema, json) as session:
        client = session.client
        database, live = await client.database(), await client.workers()
        stranded = await client.stranded(count_to=COUNT_TO)
        paused = [queue for queue in await client.queues(count_to=COUNT_TO) if queue.paused]
        misfits = await client.misfits()
        report = {
            "database": database,
            "workers": live,
            "stranded": stranded,
            "misfits": misfits,
            "paused_queues": paused,
        }
        session.show(report, lambda: show_checkup(session, database, live, stranded, misfits, paused))
        return Exit.FAILED if stranded or any(worker.problems for worker in live) else Exit.OK
