"""Lists and steers recoveries."""

from datetime import timedelta

from forkflow import Progress, Recovery, RecoveryState
from forkflow_console.exits import Exit
from forkflow_console.terminal.session import Session
from forkflow_console.terminal.waiting import watch_recovery
from forkflow_console.views.recovery import show_recoveries, show_standing


async def list_recoveries(session: Session, limit: int) -> None:
    found = [info async for info in session.client.recoveries(limit=limit + 1)]
    session.show(found[:limit], lambda: show_recoveries(session, found[:limit]))
    if len(found) > limit:
        session.err.say(("There are older ones. --limit shows more.", "dim"))


async def watch(session: Session, recovery: Recovery, timeout: timedelta | None) -> Exit:
    info, workers = await recovery.get(), await session.client.workers()
    served = {(name, version) for worker in workers for name in worker.workflows for version in ("", worker.version)}
    is_served = all((name, version) in served for name, versions in info.versions.items() for version in versions)
    if not is_served and info.progress.state in (RecoveryState.FORKING, RecoveryState.RUNNING):
        session.err.warn("Some of its forks wait for a worker of their version. `forkflow doctor` says more.")
    return await report(session, recovery, await watch_recovery(session, recovery, recovery.finished(timeout)))


async def report(session: Session, recovery: Recovery, progress: Progress | None = None) -> Exit:
    if session.json:
        session.document(await recovery.get())
    return show_standing(session, recovery.id, progress or await recovery.progress())
