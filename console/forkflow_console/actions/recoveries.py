"""Lists and steers recoveries."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from forkflow import InvalidArgument, Progress, Recovery, RecoveryState
from forkflow_console.exits import Exit
from forkflow_console.holds import as_csv, summarise
from forkflow_console.searching import find_recovery
from forkflow_console.terminal.documents import as_object
from forkflow_console.terminal.errors import Refused
from forkflow_console.terminal.session import Session, open_session
from forkflow_console.terminal.waiting import read_timeout, watch_recovery
from forkflow_console.views.holds import show_hold
from forkflow_console.views.recovery import show_record, show_recoveries, show_standing


@asynccontextmanager
async def opened(id: str, url: str | None, schema: str, json: bool) -> AsyncIterator[tuple[Session, Recovery]]:
    async with open_session(url, schema, json) as session:
        yield session, await find_recovery(session.client, id)


async def list_recoveries(session: Session, limit: int) -> None:
    found = [info async for info in session.client.recoveries(limit=limit + 1)]
    session.show(found[:limit], lambda: show_recoveries(session, found[:limit]))
    if len(found) > limit:
        session.err.say(("There are older ones. --limit shows more.", "dim"))


async def show(session: Session, recovery: Recovery) -> None:
    info = await recovery.get()
    if session.json:
        session.document(as_object(info) | {"history": await session.client.actions("recovery", info.id)})
    else:
        await show_record(session, info)


async def show_held(session: Session, recovery: Recovery, path: str | None) -> None:
    progress, calls = await recovery.progress(), [call async for call in recovery.held()]
    session.document({"summary": (summary := summarise(calls)), "calls": calls})
    show_hold(session.out, summary)
    if calls and not progress.is_at_hold:
        session.err.warn("Not every fork has reached the hold, so more calls may come.")
    if path is not None:
        try:
            Path(path).write_bytes(as_csv(calls))
        except OSError as error:
            raise InvalidArgument(f"Can't write {path!r}: {error.strerror}.") from None
        session.out.say(f"Wrote them to {path}.")
    elif calls:
        session.offer("To get every call", "recoveries held", recovery.id, [("--csv", "held.csv")])
    if progress.is_at_hold:
        session.offer(
            "To let them be made", "recoveries release", recovery.id, [("--revision", str(progress.revision))]
        )


async def release(
    session: Session, recovery: Recovery, *, reason: str | None, by: str | None, revision: int | None, yes: bool
) -> None:
    if not (progress := await recovery.progress()).is_at_hold:
        raise Refused(f"Recovery {recovery.id} isn't waiting at a hold, so nothing was released.")
    if revision in (None, progress.revision):  # otherwise it is about to be refused
        show_hold(session.out, summarise([call async for call in recovery.held()]))
        session.confirm(f"{progress.reason} Release them?", yes=yes)
    await recovery.release(reason, by=by, revision=progress.revision if revision is None else revision)


async def go_on(
    session: Session, recovery: Recovery, steer: Callable[[], Awaitable[None]], timeout: str | None, *, no_wait: bool
) -> Exit:
    read_timeout(timeout)  # so that a wrong one changes nothing
    await steer()
    if not no_wait:
        return await watch(session, recovery, timeout)
    await report(session, recovery)
    return Exit.OK


async def watch(session: Session, recovery: Recovery, timeout: str | None) -> Exit:
    info, workers = await recovery.get(), await session.client.workers()
    served = {(name, version) for worker in workers for name in worker.workflows for version in ("", worker.version)}
    is_served = all((name, version) in served for name, versions in info.versions.items() for version in versions)
    if not is_served and info.progress.state in (RecoveryState.FORKING, RecoveryState.RUNNING):
        session.err.warn("Some of its forks wait for a worker of their version. `forkflow doctor` says more.")
    return await report(
        session, recovery, await watch_recovery(session, recovery, recovery.finished(read_timeout(timeout)))
    )


async def report(session: Session, recovery: Recovery, progress: Progress | None = None) -> Exit:
    if session.json:
        session.document(await recovery.get())
    return show_standing(session, recovery.id, progress or await recovery.progress())
