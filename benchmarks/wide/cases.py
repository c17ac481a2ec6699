"""The workflows of the wide suite, as far as they are the same for every engine."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pydoc_data.topics import topics
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from benchmarks.workload import Document, world

Value = TypeVar("Value")

STEPS, BRANCHES, CHILDREN, RALLIES = 4, 8, 10, 2
KEYS, LIMIT, LIMIT_PER_KEY, STARTS_PER_SECOND = 20, 300, 15, 50_000
PROSE = "".join(topics.values())  # Python's language reference: English, with quotes, line breaks and some non-ASCII
LEDGER = "CREATE TABLE ledger (number integer, revision integer, PRIMARY KEY (number, revision))"

_tally_lock = threading.Lock()


class Job(NamedTuple):
    id: str
    workflow: str
    argument: Any
    queue: str = "billing"
    key: str | None = None
    version: str = "v1"
    attributes: Document | None = None


class LineModel(BaseModel):
    item: str
    units: int
    price: Decimal


class InvoiceModel(BaseModel):
    number: int
    revision: int
    issued_at: datetime
    lines: list[LineModel]


@dataclass(frozen=True)
class Line:
    item: str
    units: int
    price: Decimal


@dataclass(frozen=True)
class Invoice:
    number: int
    revision: int
    issued_at: datetime
    lines: list[Line]


def make_invoice(invoice: Callable[..., Value], line: Callable[..., object], number: int, revision: int) -> Value:
    lines = [line(item=item, units=number, price=Decimal("12.50")) for item in ("storage", "compute", "support")]
    return invoice(number=number, revision=revision, issued_at=datetime(2026, 12, 1, tzinfo=UTC), lines=lines)


def make_document(number: int, revision: int, size: int = 40) -> Document:
    start = number * 7919 % len(PROSE)
    text = PROSE[start : start + size]
    while len(text) < size:
        text += PROSE[: size - len(text)]
    return {"number": number, "revision": revision, "text": text}


def job_id(number: int) -> str:
    return f"job-{number}"


def tally(event: str) -> None:
    with _tally_lock:
        world.record(event)


def ended(result: Value) -> Value:
    tally("end")
    return result


def revise_plainly(document: Document) -> Document:
    tally("step")
    return document | {"revision": document["revision"] + 1}


async def revise(document: Document) -> Document:
    return revise_plainly(document)


async def revise_model(invoice: InvoiceModel) -> InvoiceModel:
    tally("step")
    return invoice.model_copy(update={"revision": invoice.revision + 1})


async def revise_dataclass(invoice: Invoice) -> Invoice:
    tally("step")
    return replace(invoice, revision=invoice.revision + 1)


async def decline(document: Document) -> Document:
    tally("end")
    raise ConnectionError(f"503 from the provider for c{document['number']}")


async def chain(step: Callable[[Value], Awaitable[Value]], value: Value) -> Value:
    tally("begin")
    for _ in range(STEPS):
        value = await step(value)
    return ended(value)


async def branch_out(step: Callable[[Document], Awaitable[Document]], document: Document, width: int) -> Document:
    tally("begin")
    return merge(document, await asyncio.gather(*(step(document) for _ in range(width))))


def merge(document: Document, parts: list[Document]) -> Document:
    return ended(document | {"revision": sum(part["revision"] for part in parts)})


async def rally(
    send: Callable[[str, int], Awaitable[object]], receive: Callable[[], Awaitable[int]], document: Document
) -> Document:
    """Workflows play in pairs. Each sends the other a 1, and waits for the other's."""
    tally("begin")
    received = 0
    for _ in range(RALLIES):
        await send(job_id(document["number"] ^ 1), 1)
        received += await receive()
    return ended(document | {"revision": received})


@dataclass(frozen=True)
class Case:
    """Workflow `number` takes `value(number, 0)`, and must return `value(number, revisions)`."""

    row: str
    workflow: str
    count: int
    count_for_dbos: int
    value: Callable[[int, int], Any] = make_document
    revisions: int = STEPS
    steps: int = STEPS
    queue: str = "billing"


CASES = {
    "dicts": Case("Small dicts", "documents", 8000, 380),
    "pydantic": Case("Pydantic models", "models", 3000, 350, partial(make_invoice, InvoiceModel, LineModel)),
    "dataclasses": Case("Dataclasses", "records", 3000, 350, partial(make_invoice, Invoice, Line)),
    "payload_1kb": Case("Values of 1 KB", "documents", 4000, 350, partial(make_document, size=1000)),
    "payload_100kb": Case("Values of 100 KB", "documents", 100, 100, partial(make_document, size=100_000)),
    "payload_1mb": Case("Values of 1 MB", "documents", 10, 16, partial(make_document, size=1_000_000)),
    "plain_def": Case("Plain-def steps", "plain", 2500, 400),
    "once": Case("`once` steps", "careful", 3500, 380),
    "branches": Case(f"{BRANCHES} parallel steps", "parallel", 2000, 220, revisions=BRANCHES, steps=BRANCHES),
    "children": Case(f"{CHILDREN} children", "family", 400, 50, revisions=CHILDREN, steps=CHILDREN),
    "messages": Case(f"{RALLIES} messages each way", "player", 2000, 170, revisions=RALLIES, steps=0),
    "global_limit": Case("A queue with a global limit", "documents", 4500, 380, queue="limited"),
    "key_limit": Case(f"A queue with a limit for each of {KEYS} keys", "documents", 4500, 380, queue="keyed"),
    "rate_limit": Case("A queue with a rate", "documents", 4500, 380, queue="rated"),
    "transactions": Case("Transactions", "bookings", 600, 220),
    "session": Case("Transactions with a `Session`", "bookings_session", 400, 220),
    "async_session": Case("Transactions with an `AsyncSession`", "bookings_async_session", 400, 220),
    "psycopg": Case("Transactions with psycopg", "bookings_blocking_psycopg", 400, 220),
    "async_psycopg": Case("Transactions with async psycopg", "bookings_async_psycopg", 400, 220),
}
