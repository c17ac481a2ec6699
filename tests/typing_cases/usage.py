"""Read by the type checkers, and never run. They must flag exactly the lines that are marked as wrong."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, assert_type
from uuid import UUID

from pydantic_ai import Agent

import forkflow
from forkflow import Call, ChildHandle, EffectInfo, EffectPlan, Filter, Handle, Recovery, Remedy
from forkflow.pydantic_ai import ForkflowDurability, fail_external_event, resolve_external_event
from forkflow_workers import Worker
from forkflow_workers.testing import Environment, Failure, running_as

app = forkflow.App()


@dataclass
class Invoice:
    total: Decimal


@app.step
async def draft(customer: str, *, units: int = 1) -> Invoice:
    return Invoice(Decimal(units))


@app.step
def render(invoice: Invoice) -> bytes:
    return b""


@app.step(retry=forkflow.Retry(3), once=True)
async def charge(invoice: Invoice) -> Decimal:
    return invoice.total


@app.step(once_per=("invoice.total", "to"), not_applied=(PermissionError,), formerly="transfer")
async def pay(invoice: Invoice, to: str) -> UUID:
    return UUID(int=0)


@pay.verify
async def find_payment(invoice: Invoice, to: str) -> UUID:
    raise forkflow.NotApplied


@charge.verify(delay=1)
def find_charge(invoice: Invoice) -> Decimal:
    return invoice.total


@app.step(once_per="payment", undoes=pay)
async def refund(payment: UUID) -> bool:
    return True


@app.step(name="count_pages")
def pages(document: bytes) -> int:
    return len(document)


@app.transaction
async def book(connection: Any, invoice: Invoice) -> int:
    return 1


@app.transaction(isolation="serializable")
async def close_books(connection: Any, year: int) -> bool:
    return True


@app.workflow
async def bill(customer: str, units: int = 1) -> Invoice:
    return await draft(customer, units=units)


@app.workflow(queue="reports", timeout=60)
async def report(year: int) -> list[str]:
    return []


class Mailer:
    @app.step
    async def mail(self, to: str) -> bool:
        return True


async def in_a_workflow(invoice: Invoice) -> None:
    assert_type(await draft("a", units=2), Invoice)
    assert_type(await render(invoice), bytes)
    assert_type(await charge(invoice), Decimal)
    assert_type(await refund(await pay(invoice, "a")), bool)
    assert_type(await pages(b""), int)
    assert_type(await book(invoice), int)
    assert_type(await close_books(year=2026), bool)
    assert_type(await Mailer().mail("a"), bool)
    assert_type(await bill("a"), Invoice)
    assert_type(await report(2026).options(id="r"), list[str])
    child = assert_type(await forkflow.spawn(bill("a")), ChildHandle[Invoice])
    assert_type(await child.result(), Invoice)
    assert_type(await asyncio.gather(draft("a"), pages(b"")), tuple[Invoice, int])
    assert_type(await asyncio.gather(bill("a"), report(2026)), tuple[Invoice, list[str]])
    assert_type(await asyncio.gather(child.result(), forkflow.now(), forkflow.sleep(1)), tuple[Invoice, datetime, None])
    assert_type(await asyncio.create_task(charge(invoice)), Decimal)
    assert_type(await forkflow.receive("paid", type=Invoice), Invoice)
    assert_type(await forkflow.now(), datetime)
    assert_type(await forkflow.uuid(), UUID)

    await draft(1)  # wrong
    await draft("a", 2)  # wrong
    await draft("a", unit=2)  # wrong
    await render()  # wrong
    await charge("a")  # wrong
    await pay(invoice)  # wrong
    await pages(await draft("a"))  # wrong
    await book(None, invoice)  # wrong
    await close_books("2026")  # wrong
    await Mailer().mail(1)  # wrong
    await bill(customer=1)  # wrong
    await forkflow.spawn(draft("a"))  # wrong
    await pages(await child.result())  # wrong
    charge(invoice)  # wrong


async def from_outside(client: forkflow.Client, env: Environment) -> None:
    assert_type(bill("a"), Call[Invoice])
    handle = assert_type(await client.start(bill("a"), id="b", priority=1), Handle[Invoice])
    assert_type(await handle.result(), Invoice)
    assert_type(await (await handle.latest()).result(), Invoice)
    assert_type(await client.start_many(report(year) for year in range(3)), list[Handle[list[str]]])
    assert_type(await client.handle("b", bill).result(), Invoice)
    assert_type(await client.handle("b").result(), Any)
    by_name = await client.start(Call("bill", customer="a"))
    assert_type(await by_name.result(), Any)
    assert_type(await (await env.client.start(bill("a"))).result(), Invoice)
    assert_type(env.fail(charge, ConnectionError), Failure)
    assert_type(await env.start_worker(app), Worker)

    await client.start(bill)  # wrong
    await client.start(draft("a"))  # wrong
    await client.start(report("2026"))  # wrong
    await client.start(bill("a"), priority="high")  # wrong
    await client.start(bill("a"), qeue="fast")  # wrong
    print((await handle.result()).amount)  # wrong
    Worker(client)  # wrong


async def recovering(client: forkflow.Client, invoice: Invoice, refusal: forkflow.ForkRefused) -> None:
    assert_type(await find_payment(invoice, "a"), UUID)
    assert_type(find_charge(invoice), Decimal)
    assert_type(await client.effects("b"), list[EffectInfo])
    one = await client.plan_fork("b", charge, undone=[pay, 3], allow_new=charge)
    many = await client.plan_fork(Filter(workflow="bill"), canary=20)
    assert_type(await one.apply(), Handle[Any])
    assert_type(await many.apply(ignore_problems=True, rate=50), Recovery)
    assert_type(many.effects["charge"], EffectPlan)
    assert_type(many.remedies["compensated"], tuple[Remedy, ...])
    remedy = assert_type(refusal.remedies[0], Remedy)
    assert_type(remedy.repeats_effects, bool)
    assert_type(await client.fork(remedy.workflow_id or "b", **remedy.options), Handle[Any])

    await (await one.apply()).finished()  # wrong
    await (await many.apply()).result()  # wrong
    await many.apply(from_step="charge")  # wrong
    await client.plan_fork("b", canary=20)  # wrong
    await client.fork("b", allow_new=3)  # wrong


class Gateway:
    async def post(self, path: str) -> int:
        return 200


@app.lifespan
async def gateway() -> AsyncIterator[Gateway]:
    yield Gateway()


@app.step(once=True)
async def notify(path: str, http: forkflow.Inject[Gateway] = forkflow.INJECTED) -> int:
    await http.post(1)  # wrong
    return await assert_type(http, Gateway).post(path)


@app.transaction
async def audit(connection: Any, year: int, *, http: forkflow.Inject[Gateway] = forkflow.INJECTED) -> bool:
    return True


async def with_resources() -> None:
    assert_type(await notify("/paid"), int)
    assert_type(await audit(2026), bool)
    with app.substitute(Gateway, Gateway()) as fake:
        assert_type(await notify("/paid", http=fake), int)

    await notify()  # wrong
    await notify("/paid", http="a")  # wrong


@app.transaction
def book_blocking(session: Any, invoice: Invoice) -> int:
    return 1


@app.transaction(isolation="serializable")
def close_blocking(session: Any, year: int) -> bool:
    return True


async def with_blocking_transactions(invoice: Invoice) -> None:
    assert_type(await book_blocking(invoice), int)
    assert_type(await close_blocking(2026), bool)
    await book_blocking("invoice")  # wrong


def with_blocking_client() -> None:
    with forkflow.connect_sync(schema="billing") as client:
        assert_type(client, forkflow.SyncClient)
        handle = assert_type(client.start(bill("c42"), id="b"), forkflow.SyncHandle[Invoice])
        assert_type(handle.latest().result(timeout=3), Invoice)
        assert_type(client.start_many([bill("c42")])[0].result(), Invoice)
        assert_type(client.handle("b", bill).result(), Invoice)
        assert_type((client.cancel("b"), client.cancel(Filter())), tuple[bool, int])
        assert_type(next(handle.stream("invoices", type=Invoice)), Invoice)
        assert_type(next(client.list()), forkflow.WorkflowInfo)
        assert_type(client.plan_fork("b").apply(), forkflow.SyncHandle[Any])
        assert_type(client.plan_fork(Filter()).apply().finished(), forkflow.Progress)
        assert_type(client.plan_fork("b").effects["charge"], EffectPlan)
        assert_type(client.queue("q").get(), forkflow.QueueInfo)
        assert_type(client.schedule("s").trigger().id, str)

        client.start(bill("c42"), priority="high")  # wrong
        client.plan_fork("b").apply().finished()  # wrong
        client.strat(bill("c42"))  # wrong
    forkflow.connect_sync(scheme="billing")  # wrong


async def streams(handle: Handle[None], blocking: forkflow.SyncClient) -> None:
    assert_type(await anext(handle.stream("prices", after=7, type=Decimal)), Decimal)
    assert_type(await anext(handle.stream("prices")), Any)
    item = await anext(handle.stream("prices", type=Decimal, with_offsets=True))
    assert_type(item, forkflow.StreamItem[Decimal])
    assert_type((item.value, item.offset, item.replaces), tuple[Decimal, int, tuple[int, ...]])
    assert_type(next(blocking.handle("id").stream("prices", type=Decimal, with_offsets=True)).value, Decimal)
    handle.stream("prices", after="7")  # wrong


async def agents(client: forkflow.Client) -> None:
    agent = Agent("test", name="a", deps_type=int, capabilities=[ForkflowDurability(app, model={"timeout": 60})])
    assert_type((await agent.run("Hello", deps=1)).output, str)
    assert_type(await resolve_external_event(client, "token", {"approved": True}), bool)
    assert_type(await fail_external_event(client, "token", "Too much."), bool)
    ForkflowDurability[None](app, tools={"retry": 3})  # wrong


class Tenants(forkflow.Middleware):
    def start(self, starting: forkflow.Starting) -> Iterator[None]:
        starting.attributes["tenant"] = "acme"
        yield

    def workflow(self, running: forkflow.Running) -> Iterator[None]:
        running.attributes["tenant"] = "acme"  # wrong
        yield

    async def step(self, attempt: forkflow.Attempt) -> AsyncIterator[None]:
        assert_type(attempt.number, int)
        yield


@app.on_failure
async def alert(info: forkflow.WorkflowInfo, http: forkflow.Inject[Gateway] = forkflow.INJECTED) -> None: ...


@app.on_failure(retry=forkflow.Retry(5, when=lambda error: error.code == 429, jitter=0.5), once=True)
async def page(info: forkflow.WorkflowInfo) -> None:
    raise forkflow.RetryAfter(30)


async def takes_an_id(id: str) -> None: ...


async def with_hooks(client: forkflow.Client) -> None:
    app.use(Tenants())
    forkflow.report_to_sentry(app, messages=True)
    await alert(await client.get("b"))
    await forkflow.set_attributes({"stage": "paid", "new": ...})
    await client.set_attributes("b", {"ticket": 7})
    with running_as(attempt=2, attributes={"tenant": "acme"}):
        assert_type(forkflow.current().attributes, Mapping[str, Any])
        assert_type(forkflow.current().key, str | None)

    app.use(Tenants)  # wrong
    app.on_failure(takes_an_id)  # wrong
    forkflow.RetryAfter("30")  # wrong
    forkflow.Retry(when=True)  # wrong
    running_as(attempt="2")  # wrong


def not_async() -> None: ...


app.workflow(not_async)  # wrong
app.lifespan(not_async)  # wrong
app.step(retry=3)  # wrong
app.step(once_per=1)  # wrong
app.step(once=True, undoes="charge")  # wrong
app.step(once=True, not_applied="PermissionError")  # wrong
app.transaction(not_applied=PermissionError)  # wrong
charge.verify(delay="5s")  # wrong
app.transaction(isolation="snapshot")  # wrong
