"""Reads what a workflow publishes and emits, as it is committed."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from time import monotonic
from typing import Any

import orjson

from forkflow.errors import UnloadableValue, no_workflow
from forkflow.model.stream import StreamItem
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint
from forkflow.store.queries.streams import Page, dropped_items, latest_value, stream_page
from forkflow.store.statements import BATCH_CHARACTERS
from forkflow.values.codec import Codec, load_plain

_PAGE = 500
_SKIP_IT = "Pass that offset as after= to go on to the next item."


async def read_values(database: Database, id: str, key: str) -> AsyncGenerator[Any, None]:
    """The latest value, and then each later one that it sees."""
    async with aclosing(_follow(database, id, partial(latest_value, database, id=id, topic=key), 0)) as rows:
        async for _, stored, _ in rows:
            yield load_plain(stored)


def item_codec(name: str, annotation: Any) -> Codec:
    return Codec(annotation, f"An item of stream {name!r}", "item", checked=annotation is not Any, advice=_SKIP_IT)


async def read_stream(
    database: Database, id: str, name: str, after: int, codec: Codec, with_offsets: bool
) -> AsyncGenerator[Any, None]:
    read = partial(stream_page, database, id=id, topic=name, limit=_PAGE, bytes=BATCH_CHARACTERS)
    dropped = await dropped_items(database, id=id, topic=name, until=after) if after and with_offsets else []
    async with aclosing(_follow(database, id, read, after)) as rows:
        async for offset, stored, replaces in rows:
            try:
                value = codec.load(stored)
            except UnloadableValue as error:
                raise UnloadableValue(f"At offset {offset}: {error}") from error.__cause__
            yield StreamItem(value, offset, (*dropped, *orjson.loads(replaces or "[]"))) if with_offsets else value
            dropped = []


async def _follow(
    database: Database, id: str, read: Callable[..., Awaitable[Page | None]], after: int
) -> AsyncGenerator[tuple[int, str, str | None], None]:
    """Rows in order, until the workflow ends."""
    alarm = database.hints.alarm(Hint.PUBLISHED, Hint.FINISHED, Hint.CANCELLED)
    try:
        while True:
            began = monotonic()
            if (page := await read(after=after)) is None:
                raise no_workflow(id)
            # Hints are for every workflow, so many readers must not swamp the database.
            pause = 2 * (monotonic() - began)
            for offset, stored, replaces in page.rows:
                after = offset
                yield offset, stored, replaces
            most_bytes = 4 * sum(len(stored) for _, stored, _ in page.rows)  # a character takes up to four
            if len(page.rows) < _PAGE and most_bytes < BATCH_CHARACTERS:  # the page wasn't full
                if page.has_ended:
                    return
                await asyncio.sleep(min(pause, POLL_SECONDS))
                await alarm.wait_at_most(POLL_SECONDS)
    finally:
        database.hints.forget(alarm)
