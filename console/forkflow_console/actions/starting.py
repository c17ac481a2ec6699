"""`start`, and following a workflow to its end."""

from datetime import timedelta

from forkflow import Call, NotFound, Status
from forkflow_console.exits import Exit
from forkflow_console.terminal.session import Session
from forkflow_console.terminal.waiting import wait_for_workflow
from forkflow_console.text import nearest
from forkflow_console.views.workflow import show_ending


async def start(session: Session, call: Call[object], *, wait: bool, force: bool) -> Exit:
    workers = await session.client.workers()
    known = {name for worker in workers for name in worker.workflows}
    if call.workflow not in known and not force and (hint := nearest(call.workflow, known)):
        raise NotFound(f"No live worker has a workflow named {call.workflow!r}. {hint} --force starts it anyway.")
    info = await (await session.client.start(call)).get()
    if info.finished_at and info.id == call.settings.get("id"):
        session.out.say((info.id, "bold"), f" has ended as {info.status}. The same id never runs twice.")
    else:
        session.out.say(f"Started {info.workflow} as ", (info.id, "bold"))
    if info.status == Status.PENDING and not any(
        info.workflow in worker.workflows
        and info.version in (None, worker.version)
        and (worker.queues is None or info.queue in worker.queues)
        for worker in workers
    ):
        session.err.warn("No live worker can run it, so it waits for one. `forkflow doctor` says more.")
    if wait:
        return await follow(session, info.id, None)
    session.document(info)
    return Exit.OK


async def follow(session: Session, id: str, timeout: timedelta | None) -> Exit:
    info = await wait_for_workflow(session, id, timeout)
    session.document(info)
    return show_ending(session, info)
