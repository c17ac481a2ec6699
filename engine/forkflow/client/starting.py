"""Starts workflows, a batch to a statement."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from typing import Any, NamedTuple

from forkflow.definitions.call import Call
from forkflow.definitions.workflow import Workflow
from forkflow.errors import IdConflict, InvalidArgument
from forkflow.store.database import Database
from forkflow.store.hints import Topic
from forkflow.store.statements import columns
from forkflow.values.codec import dump_plain, load_plain
from forkflow.values.digest import digest_arguments

DEFAULT_QUEUE = "default"
_BATCH_ROWS = 1000
_BATCH_CHARACTERS = 4 * 2**20


class NewRun(NamedTuple):
    id: str
    workflow: str
    queue: str
    version: str
    priority: int
    input: str
    attributes: str | None
    delay: float | None
    timeout: float | None


Batch = list[tuple[NewRun, Call[Any]]]
Calls = Iterable[Call[Any]] | AsyncIterable[Call[Any]]


def new_run(call: Call[Any]) -> NewRun:
    if not isinstance(call, Call):
        hint = f"Call it first, as in {call.name}(...)." if isinstance(call, Workflow) else "Is it a step?"
        raise InvalidArgument(f"Expected a call of a workflow, such as bill('c42'), not {type(call).__name__}. {hint}")
    settings: Any = call.settings
    attributes = settings.get("attributes")
    return NewRun(
        # Generated ids sort by time, so that their index grows at one end.
        settings.get("id") or f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}",
        call.workflow,
        settings.get("queue", DEFAULT_QUEUE),
        settings.get("version", ""),
        settings.get("priority", 0),
        call.stored_input(),
        dump_plain(attributes, "attributes") if attributes else None,
        settings.get("delay") or None,
        settings.get("timeout"),
    )


async def start_batch(database: Database, batch: Batch) -> None:
    arrays = columns(NewRun._fields, (run for run, _ in batch))
    ((started,),) = await database.fetch("start", **arrays)
    if started:
        database.hints.announce(Topic.WORK)
        if arrays["delay"]:
            database.hints.announce(Topic.DELAYED)
    if started < len(batch):
        existing = {
            id: (workflow, input) for id, workflow, input in await database.fetch("started_as", ids=arrays["id"])
        }
        for run, call in batch:
            _check_same(run, call, *existing[run.id])


async def start_all(database: Database, calls: Calls) -> AsyncGenerator[Batch, None]:
    """Yield each batch as it is sent. The next is prepared while the server inserts it."""
    sending: asyncio.Task[None] | None = None
    try:
        async for batch in _batches(calls):
            if sending:
                await sending
            sending = asyncio.create_task(start_batch(database, batch))
            await asyncio.sleep(0)  # lets it send
            yield batch
    except asyncio.CancelledError:
        if sending:
            sending.cancel()
        raise
    finally:
        if sending:
            await sending


async def _batches(calls: Calls) -> AsyncIterator[Batch]:
    batch: Batch = []
    size = 0

    def is_full_with(call: Call[Any]) -> bool:
        nonlocal size
        batch.append((run := new_run(call), call))
        size += len(run.input)
        return len(batch) >= _BATCH_ROWS or size >= _BATCH_CHARACTERS

    if isinstance(calls, AsyncIterable):
        async for call in calls:
            if is_full_with(call):
                yield batch
                batch, size = [], 0
    elif isinstance(calls, Iterable):
        for call in calls:
            if is_full_with(call):
                yield batch
                batch, size = [], 0
    else:
        raise InvalidArgument(f"start_many takes an iterable of calls, not {type(calls).__name__}. For one, use start.")
    if batch:
        yield batch


def _check_same(run: NewRun, call: Call[Any], workflow: str, stored_input: str) -> None:
    defaults = call.definition.parameters.defaults if call.definition else {}
    if workflow != run.workflow:
        difference = f"a workflow named {workflow!r}"
    elif (
        stored_input == run.input
        or len({digest_arguments(load_plain(text), defaults) for text in (stored_input, run.input)}) == 1
    ):
        return
    else:
        difference = f"a {workflow!r} with another input"
    raise IdConflict(f"The id {run.id!r} already belongs to {difference}. Use a new id, or fork that workflow.")
