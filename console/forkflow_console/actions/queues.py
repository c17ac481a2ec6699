"""Changes a queue."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from forkflow import InvalidArgument, Limit, NotFound, QueueHandle, QueueInfo
from forkflow_console.terminal.selecting import naming_flags
from forkflow_console.terminal.session import Session
from forkflow_console.text import nearest, parse_integer, parse_rate, read_field
from forkflow_console.views.parts import COUNT_TO
from forkflow_console.views.system import show_queues


@asynccontextmanager
async def changing(
    session: Session, name: str, verb: str, reason: str | None, *, force: bool
) -> AsyncIterator[QueueHandle]:
    """Shows the queue afterwards. Refuses an unknown name, or a typo would pause a new, empty queue."""
    client = session.client
    known = {"default", *(queue.name for queue in await client.queues(count_to=1))}
    known.update(name for worker in await client.workers() for name in worker.queues or ())
    if name not in known and not force:
        hint = nearest(name, known) or "`forkflow queues` lists them."
        raise NotFound(f"No queue named {name!r} is declared or has work. {hint} --force goes ahead anyway.")
    yield client.queue(name)
    await client.record_action(verb, "queue", name, reason=reason)
    queue = await _find(session, name)
    session.show(queue, lambda: show_queues(session.out, [queue]))


async def set_limits(session: Session, queue: QueueHandle, typed: dict[str, str | None]) -> None:
    """`typed` has concurrency and rate, and both again with key_ before them."""
    with naming_flags({}):
        changes = {name: _read_limit(name, text) for name, text in typed.items() if text is not None}
    if not changes:
        raise InvalidArgument("Give a limit to change: --concurrency, --rate, --key-concurrency or --key-rate.")
    if per_key := {name[4:]: changes.pop(name) for name in ("key_concurrency", "key_rate") if name in changes}:
        changes["per_key"] = Limit(**vars((await _find(session, queue.name)).per_key or Limit()) | per_key)
    await queue.update(**changes)


def _read_limit(name: str, text: str) -> Any:
    parse: Callable[[str], object] = parse_rate if name.endswith("rate") else parse_integer
    return None if text.casefold() == "none" else read_field(name, parse, text)


async def _find(session: Session, name: str) -> QueueInfo:
    queues = await session.client.queues(count_to=COUNT_TO)
    return next((queue for queue in queues if queue.name == name), QueueInfo(name))
