"""Sends messages."""

from typing import Any

from forkflow.errors import IdConflict, InvalidArgument, UnstorableValue, no_workflow
from forkflow.model.call import Call
from forkflow.model.start import Start, new_start
from forkflow.runs.starting import insert
from forkflow.store.hints import Hint, Hints
from forkflow.store.queries.client import find, send
from forkflow.store.query import Store


async def send_message(store: Store, hints: Hints, id: str, topic: str, stored: str, key: str) -> bool:
    """False if the workflow has ended for good."""
    if (is_sent := await send(store, id=id, topic=topic, value=stored, dedupe=key)) is None:
        raise no_workflow(id)
    hints.announce(Hint.WAKEUP)
    return is_sent


def start_for(id: str, call: Call[Any]) -> Start:
    """The start of a message's recipient."""
    start = new_start(call)
    if call.settings.get("id") not in (None, id) or start.run.dedupe:
        raise InvalidArgument(f"The message is for {id!r}, so the call in start= can have no other id, and no dedupe.")
    return new_start(call.options(id=id), start.run.input)


async def start_if_missing(store: Store, start: Start) -> None:
    """One that exists is left as it is, whatever its input, unless it is another workflow altogether."""
    (outcome,) = await insert(store, [start])
    if isinstance(outcome, UnstorableValue):
        raise outcome
    if isinstance(outcome, IdConflict) and (await find(store, ids=[start.run.id]))[0].workflow != start.run.workflow:
        raise outcome
