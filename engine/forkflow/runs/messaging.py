"""Sends messages, and reads what a workflow has published."""

import asyncio
from collections.abc import AsyncGenerator
from time import monotonic
from typing import Any

from forkflow.errors import IdConflict, InvalidArgument, UnstorableValue, no_workflow
from forkflow.model.call import Call
from forkflow.model.start import Start, new_start
from forkflow.runs.starting import insert
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint, Hints
from forkflow.store.queries.client import find, published, send
from forkflow.store.query import Store
from forkflow.store.statements import BATCH_CHARACTERS
from forkflow.tracing import traceparent
from forkflow.values.codec import load_plain

_PAGE = 500


async def send_message(store: Store, hints: Hints, id: str, topic: str, stored: str, key: str) -> bool:
    """False if the workflow has ended for good."""
    if (is_sent := await send(store, id=id, topic=topic, value=stored, dedupe=key)) is None:
        raise no_workflow(id)
    hints.announce(Hint.WAKEUP)
    return is_sent


def start_for(id: str, call: Call[Any]) -> Start:
    """The start of a message's recipient."""
    start = new_start(call, None, traceparent())
    if call.settings.get("id") not in (None, id) or start.run.dedupe:
        raise InvalidArgument(f"The message is for {id!r}, so the call in start= can have no other id, and no dedupe.")
    return new_start(call.options(id=id), start.run.input, start.run.trace)


async def start_if_missing(store: Store, start: Start) -> None:
    """One that exists is left as it is, whatever its input, unless it is another workflow altogether."""
    (outcome,) = await insert(store, [start])
    if isinstance(outcome, UnstorableValue):
        raise outcome
    if isinstance(outcome, IdConflict) and (await find(store, ids=[start.run.id]))[0].workflow != start.run.workflow:
        raise outcome


async def read_published(database: Database, id: str, kind: str, topic: str) -> AsyncGenerator[Any, None]:
    """A stream's items in order, or a value's latest, as they are committed and until the workflow ends."""
    alarm = database.hints.alarm(Hint.PUBLISHED, Hint.FINISHED, Hint.CANCELLED)
    after, is_value = 0, kind == "publish"
    try:
        while True:
            began = monotonic()
            page = await published(
                database,
                id=id,
                kind=kind,
                topic=topic,
                after=after,
                newest_first=is_value,
                limit=1 if is_value else _PAGE,
                bytes=BATCH_CHARACTERS,
            )
            # Hints are for every workflow, so many readers must not swamp the database.
            pause = 2 * (monotonic() - began)
            if page is None:
                raise no_workflow(id)
            has_ended, items = page
            for after, stored in items:  # noqa: B007
                yield load_plain(stored)
            if len(items) < _PAGE and 4 * sum(len(stored) for _, stored in items) < BATCH_CHARACTERS:  # surely not full
                if has_ended:
                    return
                await asyncio.sleep(min(pause, POLL_SECONDS))
                await alarm.wait_at_most(POLL_SECONDS)
    finally:
        database.hints.forget(alarm)
