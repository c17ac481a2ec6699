"""The app whose workflows are in the dump. They replay through this code, so its calls must not change."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic

import forkflow

WAKE_AT = datetime(2025, 4, 1, tzinfo=UTC)
SLEEP = "sleep"
NEXT_WEEK = forkflow.Retry(attempts=3, delay=timedelta(days=7), max_delay=timedelta(days=7))

app = forkflow.App(version="v1")
app.queue("limited", concurrency=2, rate=forkflow.Rate(100, per=60), per_key=1)


class Fault(Enum):
    REFUSE = auto()
    LOSE_REQUEST = auto()
    LOSE_REPLY = auto()
    HANG = auto()  # after taking effect


class Request(NamedTuple):
    step: str
    subject: str
    key: str
    took_effect: bool
    first_id: str


class Provider:
    """Notes every request. Unlike a real provider it ignores keys, so a repeated effect shows."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.log = []
        self.faults = {}  # by step and subject, for its next requests
        self.plans = {}
        self.is_patch_deployed = True

    async def request(self, subject):
        current = forkflow.current()
        fault = faults.pop(0) if (faults := self.faults.get((current.step, subject))) else None
        took_effect = fault not in (Fault.REFUSE, Fault.LOSE_REQUEST)
        self.log.append(Request(current.step, subject, current.idempotency_key, took_effect, current.first_id))
        if fault is Fault.REFUSE:
            raise ConnectionError(f"503 for {subject}")
        if fault is Fault.HANG:
            await asyncio.Event().wait()
        if fault:
            raise forkflow.OutcomeUnknown("no reply")
        return f"{current.step} {subject}"


provider = Provider()

ONCE_STEPS = {"charge", "pay_out", "pay_out_account"}


@app.step
async def prepare(subject: str) -> str:
    return await provider.request(subject)


@app.step(once=True)
async def charge(subject: str) -> str:
    return await provider.request(subject)


@app.step(retry=NEXT_WEEK)
async def fetch(subject: str) -> str:
    return await provider.request(subject)


@app.step(once=True, retry=NEXT_WEEK)
async def pay_out(subject: str) -> str:
    return await provider.request(subject)


@app.transaction
async def book(connection, subject: str) -> None:
    await connection.execute("INSERT INTO public.booking VALUES ($1, $2)", subject, forkflow.current().idempotency_key)


@app.workflow
async def bill(subject: str) -> str:
    await prepare(subject)
    return await charge(subject)


@app.workflow
async def pay(subject: str) -> list[str]:
    return [await fetch(subject), await pay_out(subject)]


@app.workflow
async def trial(subject: str) -> str:
    await book(subject)
    await forkflow.sleep(timedelta(days=30))
    await book(f"{subject} again")
    return await charge(subject)


@app.step
async def plan(name: str, items: list[str]) -> list[str]:
    return provider.plans.get(name, items)


@app.workflow
async def batch(name: str, items: list[str]) -> list[str]:
    """A step gives the order of the charges, so a fork may make them in another."""
    receipts = []
    for item in await plan(name, items):
        if item == SLEEP:
            await forkflow.sleep_until(WAKE_AT)
            continue
        try:
            receipts.append(await charge(item))
        except ConnectionError:
            receipts.append(await charge(item))
    return receipts


@app.workflow
async def offer(subject: str) -> str:
    is_annual = provider.is_patch_deployed and await forkflow.patched("annual")
    term = "annual" if is_annual else "monthly"
    await prepare(f"{subject} {term}")
    await forkflow.sleep_until(WAKE_AT)
    return await charge(f"{subject} {term}")


@app.workflow
async def report(tick: datetime) -> str:
    return await charge(f"report {tick:%F %R %Z}")


app.schedule("0 6 * * *", report, timezone="Europe/Berlin")


# Messages


@app.step
async def pack() -> None:
    await forkflow.emit("progress", "packed")
    await forkflow.publish("parcel", {"kilos": Decimal("1.5")})


@app.workflow
async def order(subject: str) -> list[str]:
    await forkflow.publish("state", "open")
    await pack()
    first = await forkflow.receive("note")
    approver = await forkflow.receive("approval", timeout=timedelta(days=365))
    await forkflow.publish("state", "approved")
    await forkflow.emit("progress", "shipped")
    return [first, approver, await forkflow.receive("note"), await forkflow.receive("note"), await charge(subject)]


@app.workflow
async def remind(target: str, note: str, then_sleep: bool = False) -> None:
    await book(note)
    await forkflow.send(target, "note", note)
    if then_sleep:
        await forkflow.sleep_until(WAKE_AT)


@app.workflow
async def await_approval(subject: str) -> str:
    return await charge(f"{subject}, approved by {await forkflow.receive('approval')}")


# Tasks and timers


@app.step
async def never() -> None:
    await asyncio.Event().wait()


@app.step(timeout=0.01)
async def too_slow() -> None:
    await asyncio.Event().wait()


@app.workflow
async def timers(subject: str) -> list:
    readings = [await forkflow.now(), await forkflow.uuid()]
    await asyncio.sleep(0.01)
    await forkflow.sleep(0.01)
    with suppress(TimeoutError):
        await asyncio.wait_for(never(), 0.05)
    with suppress(forkflow.StepTimeout):
        await too_slow()
    with suppress(TimeoutError):
        await forkflow.receive("nothing", timeout=0.01)
    await forkflow.sleep_until(WAKE_AT)
    return [*readings, await charge(subject)]


@app.workflow
async def parallel(subject: str) -> list[str]:
    async def lane(name):
        first = await charge(f"{subject} {name} 1")
        await forkflow.sleep_until(WAKE_AT)
        return [first, await charge(f"{subject} {name} 2")]

    prepared = await asyncio.gather(prepare(f"{subject} a"), prepare(f"{subject} b"))
    async with asyncio.TaskGroup() as group:
        left, right = group.create_task(lane("left")), group.create_task(lane("right"))
    return [*prepared, *left.result(), *right.result()]


# Children


@app.workflow
async def guardian(subject: str) -> str:
    return await bill(subject)


@app.workflow
async def family(name: str, sleeps: bool = False) -> list[str]:
    await prepare(name)
    spawned = await forkflow.spawn(batch(name, [SLEEP] * sleeps + [f"{name} spawned"]).options(id=f"{name}/spawned"))
    return [await guardian(f"{name} grandchild"), *await spawned.result()]


@app.workflow
async def late_parent(subject: str) -> str:
    await forkflow.sleep_until(WAKE_AT)
    return await bill(subject)


@app.workflow
async def hopeless() -> None:
    raise ValueError("no stock")


@app.workflow
async def forgiving(subject: str) -> str:
    with suppress(ValueError):
        await hopeless()
    await forkflow.sleep_until(WAKE_AT)
    return await charge(subject)


# Values


class Tier(Enum):
    FREE = "free"
    PAID = "paid"


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Card:
    number: str


@dataclass
class Voucher:
    number: str


class Customer(pydantic.BaseModel):
    name: str
    since: date
    tier: Tier = Tier.FREE


@dataclass
class Account:
    customer: Customer
    places: dict[str, Point]
    means: list[Card | Voucher]
    labels: list[str | Tier]
    balance: Decimal = Decimal(0)


class Declined(Exception):
    def __init__(self, card, amount):
        super().__init__(f"{card.number} was declined")
        self.card, self.amount, self.response = card, amount, object()


BERLIN = ZoneInfo("Europe/Berlin")
PLAIN = {
    "json": [None, True, -1, 1.5, "żółw 🐢", {"b": 1, "a": []}],
    "collections": [(1, (2,)), {1, 2}, frozenset({"a"}), b"\x00\xff"],
    "numbers": [Decimal("12.50"), 2**70, float("nan"), float("inf"), float("-inf")],
    "uuid": UUID(int=1),
    "days": [date(2026, 12, 1), timedelta(-1, 2, 3), time(9, 30), time(9, 30, tzinfo=UTC)],
    "moments": [datetime(2026, 12, 1, 9), WAKE_AT, datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=BERLIN)],
    "strings": ["a\x00b", "\ud800", "it's \\"],
    "keys": [{1: "int", (1, 2): "tuple", date(2026, 1, 1): "date", None: "none"}, {"$decimal": "no tag"}],
}
ACCOUNT = Account(
    Customer(name="Zoë", since=date(2020, 2, 29)), {"home": Point(1, 2)}, [Card("1"), Voucher("2")], ["paid", Tier.PAID]
)


@app.step
def echo(value):
    return value


@app.step
async def echo_account(account: Account) -> Account:
    return account


@app.step
async def decline() -> None:
    raise Declined(Card("1"), Decimal("12.50")) from OSError(5, "line down")


@app.step
async def fail_twice() -> None:
    raise ExceptionGroup("both", [KeyError("a"), ValueError("b")])


@app.step(once=True)
async def pay_out_account(plain, account: Account, currency: str = "EUR") -> str:
    return await provider.request(account.customer.name)


@app.workflow
async def values(plain, account: Account) -> tuple[dict, Account]:
    return await echo(plain), await echo_account(account)


@app.workflow
async def values_asleep(plain, account: Account) -> list[str]:
    """Describes what it loads after waking, and passes it to a `once` step, whose key depends on it."""
    seen = [plain, account, await echo(plain), await echo_account(account)]
    try:
        await decline()
    except Declined as error:
        seen.append([error, error.card, error.amount, error.response, error.__cause__])
    try:
        await fail_twice()
    except ExceptionGroup as group:
        seen.append([group.message, *group.exceptions])
    seen.append(await forkflow.receive("account", type=Account))
    await forkflow.sleep_until(WAKE_AT)
    return [*map(ascii, seen), await pay_out_account(plain, account)]
