"""Waits for a workflow or a recovery. Ctrl-C ends only the wait."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from time import monotonic

from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from forkflow import Progress, Recovery, ResultTimeout, WorkflowInfo
from forkflow_console.terminal.flags import Flag
from forkflow_console.terminal.selecting import naming_flags
from forkflow_console.terminal.session import Session
from forkflow_console.text import parse_duration, read_field
from forkflow_console.views.parts import FOLD, settled, tally

_REFRESH_SECONDS = 0.25
_LOG_SECONDS = 5.0


def read_duration(name: str, text: str | None) -> timedelta | None:
    with naming_flags({}):
        return None if text is None else read_field(name, parse_duration, text)


def read_timeout(text: str | None) -> timedelta | None:
    """0 means not to wait, which the engine's waits don't take."""
    timeout = read_duration("timeout", text)
    return None if timeout is None else max(timeout, timedelta(milliseconds=1))


@contextmanager
def on_interrupt(
    session: Session, message: str, command: str, argument: str | None = None, flags: Iterable[Flag] = ()
) -> Iterator[None]:
    try:
        yield
    except asyncio.CancelledError:
        session.err.say()
        session.err.offer(message, session.command(command, argument, flags))
        raise


async def wait_for_workflow(session: Session, id: str, timeout: timedelta | None) -> WorkflowInfo:
    with (
        on_interrupt(session, "Detached. The workflow goes on. To wait for it again", "wait", id),
        session.err.busy("Waiting for it to end. Ctrl-C detaches."),
        suppress(
            Exception
        ),  # its own error, of any class, is raised here. What follows reports it, or a lost database.
    ):
        await session.client.handle(id).result(timeout)
    return await session.client.get(id, fold=None if session.json else FOLD)


async def watch_recovery(session: Session, recovery: Recovery, until: Awaitable[Progress]) -> Progress:
    """Shows a live bar, or without a terminal a line now and then, until `until` returns or times out."""
    console, waiting = session.err.console, asyncio.ensure_future(until)
    columns = SpinnerColumn(), BarColumn(None), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    bar = Bar(*columns, console=console, transient=True, expand=True)
    task, logged_at = bar.add_task("", total=None), monotonic()
    with (
        on_interrupt(session, "Detached. The recovery goes on. To watch it again", "recoveries watch", recovery.id),
        bar if console.is_interactive else nullcontext(),
    ):
        try:
            while not waiting.done():
                began = monotonic()
                progress = await recovery.progress()
                summary = f"{settled(progress):,}/{progress.selected:,}  {tally(progress)}"
                bar.update(task, total=progress.selected, completed=settled(progress), description=summary)
                if not console.is_interactive and began - logged_at > _LOG_SECONDS:
                    session.err.say(summary)
                    logged_at = began
                # Counting a large recovery takes a while, and mustn't compete with it for the database.
                await asyncio.wait([waiting], timeout=max(_REFRESH_SECONDS, 5 * (monotonic() - began)))
        finally:
            waiting.cancel()
            await asyncio.wait([waiting])
    with suppress(ResultTimeout):
        return waiting.result()
    return await recovery.progress()
