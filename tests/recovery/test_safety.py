"""Controls name the state that they answer, are recorded, and can't be got round."""

import asyncio
from decimal import Decimal

import pydantic
import pytest

import forkflow
from forkflow import ControlRefused, Filter, ForkRefused, InvalidArgument
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import dump_of, ended, until, until_status
from tests.terminal import bill_all

FAILED = Filter(status="ERROR")


async def failed_at(step, client, url, customers=("a", "bb")):
    await bill_all(client, url, Billing(broken=[step]), customers)


async def test_only_a_release_that_answers_the_hold_lifts_it_and_each_action_is_recorded(client, url):
    await failed_at("charge", client, url)
    fix = Billing("v2", rate=11)
    recovery = await client.fork_many(FAILED, 0, "v2", hold_before="charge", by="ann", reason="New prices")
    with pytest.raises(ControlRefused, match="isn't waiting at a hold"):
        await recovery.release()
    await recovery.pause("Checking", by="ann")
    paused = await recovery.progress()
    await recovery.resume(by="bob", revision=paused.revision)
    async with Worker(fix.app, url):
        held = await recovery.finished()
        assert (held.is_at_hold, held.held, paused.is_at_hold) == (True, 2, False)
        for control in (recovery.resume, recovery.release, recovery.cancel, recovery.pause):
            with pytest.raises(ControlRefused, match="latest action is a resume by bob"):
                await control(revision=paused.revision)
        with pytest.raises(ControlRefused, match="doesn't lift a hold"):
            await recovery.resume()
        calls = [(call.source_id, call.source_arguments, call.arguments) async for call in recovery.held()]
        assert calls == [
            (name, *({"invoice": {"customer": name, "amount": len(name) * rate}} for rate in (10, 11)))
            for name in ("a", "bb")
        ]
        assert fix.charges == []
        await recovery.release("They are right", by="cat", revision=held.revision)
        assert (await recovery.finished()).succeeded == 2
        await recovery.release()
    assert [call async for call in recovery.held()] == []
    assert [(each.verb, each.by, each.reason) for each in await client.actions("recovery", recovery.id)] == [
        ("release", "cat", "They are right"),
        ("resume", "bob", None),
        ("pause", "ann", "Checking"),
        ("start", "ann", "New prices"),
    ]
    await client.record_action("cancel", "workflow", "a", by="ann")
    await client.purge(Filter())
    assert {(each.kind, each.reason) for each in await client.actions()} == {("recovery", None)}


async def test_a_hold_before_a_reused_step_is_refused_and_later_steps_are_offered(client, url):
    await failed_at("generate_invoice", client, url)
    async with Worker(Billing().app, url):
        plan = await client.plan_fork(FAILED)
        assert plan.hold_choices == ["generate_invoice", "charge", "send_receipt"]
        for attempt in (plan.apply, lambda **hold: client.fork_many(FAILED, **hold)):
            with pytest.raises(InvalidArgument, match="would hold nothing"):
                await attempt(hold_before="look_up_usage")
        with pytest.raises(InvalidArgument, match="would hold nothing"):
            await client.plan_fork(FAILED, hold_before="look_up_usage")
        assert (await client.plan_fork(FAILED, 0, hold_before="look_up_usage")).forked == 2
    assert [info async for info in client.recoveries()] == []


async def test_a_hold_stops_an_effect_that_was_between_two_attempts(app, client, url, clock):
    attempts = []

    @app.step(once=True, retry=forkflow.Retry(attempts=2, delay=3600))
    async def charge() -> None:
        attempts.append(1)
        raise ConnectionRefusedError

    @app.workflow
    async def bill() -> None:
        await charge()

    async with Worker(app, url):
        await client.start(bill(), id="a")
        await until_status(client, "a", "WAITING")
        assert [(each.number, each.error.type) for each in await client.attempts("a")] == [
            (1, "ConnectionRefusedError")
        ]
        assert (await client.doing("a")).retrying == ["charge"]
        recovery = await client.fork_many(Filter(status="WAITING"), cancel=True, hold_before="charge")
        await recovery.enqueued()
        await clock.skip(hours=3)
        assert ((await recovery.finished()).is_at_hold, attempts) == (True, [1])


async def test_the_members_and_held_forks_of_an_open_recovery_are_protected(client, url):
    await failed_at("charge", client, url, ["c1", "c2", "c3"])
    fix = Billing()
    recovery = await client.fork_many(FAILED, hold_before="charge", rate=forkflow.Rate(1, per=3600))
    async with Worker(fix.app, url):
        await until(lambda: client.count(Filter(status="WAITING")))
        (fork,) = [info async for info in client.list(Filter(status="WAITING"))]
        plan = await client.plan_fork(FAILED)
        assert (plan.skipped, plan.open_recoveries) == ({"already_forked": 1, "in_recovery": 2}, [recovery.id])
        assert (await (await client.fork_many(FAILED)).finished()).forked == 0
        for id, options in [("c3", {}), (fork.id, {"cancel": True})]:
            with pytest.raises(ForkRefused, match=recovery.id):
                await client.fork(id, **options)
        await recovery.cancel()
        groups = await client.failures()
        assert [(each.count, each.status, each.error, each.failed_step) for each in groups] == [
            (2, "ERROR", "ConnectionError", "charge"),
            (1, "CANCELLED", "ConnectionError", "charge"),
        ]
        assert [await client.count(each.filter) for each in groups] == [2, 1]
        assert fix.charges == []
        assert (await (await client.fork_many(Filter(unrecovered=True))).finished()).succeeded == 3


async def test_the_reason_for_a_pause_counts_the_forks_that_ended_afterwards(app, client, url):
    gate, started = asyncio.Event(), []

    @app.step
    async def fail(number: int) -> None:
        started.append(number)
        await (gate.wait() if number != started[0] else until(lambda: len(started) == 3))
        raise ValueError

    @app.workflow
    async def job(number: int) -> None:
        await fail(number)

    await client.start_many(job(number).options(version="v1") for number in range(4))
    await client.cancel(Filter())
    async with Worker(app, url):
        recovery = await client.fork_many(Filter(status="CANCELLED"), canary=3, max_failure_rate=0.005)
        assert (await recovery.finished()).reason == "1 of 1 forks failed again, which is more than 0.5%."
        gate.set()
        await until(lambda: _failed(recovery, 3))
    assert (await recovery.progress()).reason == "3 of 3 forks failed again, which is more than 0.5%."
    assert [each.by for each in await client.actions(limit=1)] == [None]


async def _failed(recovery, count):
    return (await recovery.progress()).failed == count


class Customer(pydantic.BaseModel):
    name: str
    balance: Decimal
    country: str = "US"


async def test_an_override_of_one_field_keeps_the_others(app, client, url):
    @app.step
    async def invoice() -> dict:
        return {"cents": 1000, "lines": [{"n": 1}, {"n": 2}]}

    @app.workflow
    async def bill(customer: Customer) -> list:
        made = await invoice()
        if customer.country == "US":
            raise ValueError("No tax rule")
        return [customer.model_dump(exclude_unset=True), made]

    async with Worker(app, url):
        await ended(await client.start(bill(Customer(name="Ann", balance=Decimal("1.50"))), id="a"))
        for typo in ({"input": {"customer.contry": "DE"}}, {"results": {"invoice.cent": 1}}):
            with pytest.raises(InvalidArgument, match="Did you mean"):
                await client.fork("a", **typo)
        options = {"input": {"customer.country": "DE"}, "results": {"invoice.cents": 1100, "0.lines.1.n": 5}}
        with pytest.raises(InvalidArgument, match="by its name and by its position"):
            await client.fork("a", **options)
        options["results"] = {"invoice.cents": 1100, "invoice.lines.1.n": 5}
        plan = await client.plan_fork("a", **options)
        assert [(each.step, str(each.before) != str(each.after)) for each in plan.corrections] == [
            (None, True),
            ("invoice", True),
        ]
        fork = await plan.apply()
        assert (await ended(fork)).result == [
            {"name": "Ann", "balance": Decimal("1.50"), "country": "DE"},
            {"cents": 1100, "lines": [{"n": 1}, {"n": 5}]},
        ]
        assert (await client.fork("a", **options)).id == fork.id


async def test_a_later_plan_is_held_to_what_an_earlier_one_showed(client, url):
    await failed_at("charge", client, url)
    token = (await client.plan_fork(FAILED)).token
    await failed_at("charge", client, url, ["late"])
    async with Worker(Billing("v2").app, url):
        with pytest.raises(ForkRefused, match="versions have changed"):
            await (await client.plan_fork(FAILED)).apply(shown=token)
    with pytest.raises(InvalidArgument, match="token of a plan"):
        await (await client.plan_fork(FAILED)).apply(shown="é")
    assert (await (await (await client.plan_fork(FAILED)).apply(shown=token)).enqueued()).forked == 2
    with pytest.raises(ForkRefused, match="None of the planned"):
        await (await client.plan_fork(FAILED)).apply(shown=token)


async def test_a_plan_is_refused_once_its_positions_have_shifted(app, client, url):
    @app.workflow
    async def wait() -> None:
        await asyncio.gather(*(forkflow.receive(topic) for topic in "abc"))

    async with Worker(app, url):
        await client.start(wait(), id="w")
        await until_status(client, "w", "WAITING")
        plan = await client.plan_fork("w", 1, cancel=True)
        await client.send("w", "a")
        await until(lambda: client.count(Filter(step_result={"receive": None})))
        with pytest.raises(ForkRefused, match="other positions"):
            await plan.apply()


async def test_pinned_matches_leave_later_ones_alone(client):
    await client.start(forkflow.Call("bill"), id="shown")
    live = await client.pin(Filter(workflow="bill"))
    await client.start(forkflow.Call("bill"), id="later")
    assert (len(live), await live.cancel()) == (1, 1)
    await client.cancel("later")
    assert await live.purge() == 1
    assert [info.id async for info in client.list()] == ["later"]


async def test_a_child_that_a_held_fork_has_spawned_is_shown_and_protected(app, client, url):
    outage, charged = [ConnectionError], []

    @app.step
    async def prepare() -> None:
        if outage:
            raise outage.pop()

    @app.step(once=True)
    async def charge(cents: int) -> None:
        charged.append(cents)

    @app.workflow
    async def pay() -> None:
        await charge(5)

    @app.workflow
    async def bill() -> None:
        await prepare()
        await pay()

    async with Worker(app, url):
        await ended(await client.start(bill()))
        recovery = await client.fork_many(FAILED, hold_before="charge")
        await recovery.finished()
        (call,) = [call async for call in recovery.held()]
        assert (call.source_id, call.arguments, call.source_arguments) == (None, {"cents": 5}, None)
        with pytest.raises(ForkRefused, match=recovery.id):
            await client.fork(call.workflow_id, cancel=True)
    assert charged == []


async def test_held_forks_can_be_upgraded_and_stay_held(client, url):
    await failed_at("charge", client, url, ["a"])
    async with Worker(Billing().app, url):
        recovery = await client.fork_many(FAILED, hold_before="charge")
        await recovery.finished()
    async with Worker((fix := Billing("v2")).app, url):
        assert (await client.upgrade(Filter(forked_in=recovery.id))).upgraded == 1
        assert (await recovery.finished()).is_at_hold and len([call async for call in recovery.held()]) == 1
        await recovery.release()
        assert ((await recovery.finished()).succeeded, len(fix.charges)) == (1, 1)


class Account(pydantic.BaseModel):
    country: str
    password: pydantic.SecretStr


async def test_an_override_of_one_field_neither_loses_nor_leaks_a_secret(app, client, url, direct_url, monkeypatch):
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())

    @app.workflow
    async def sign_in(account: Account) -> list:
        return [account.country, len(account.password.get_secret_value())]

    async with Worker(app, url):
        await ended(await client.start(sign_in(Account(country="US", password="first-secret")), id="a"))
        moved = await client.fork("a", 0, input={"account.country": "DE"})
        assert await moved.result() == ["DE", 12]
        changed = await client.fork(moved.id, 0, input={"account.password": "the-second-secret"})
        assert await changed.result() == ["DE", 17]
    assert "-secret" not in await dump_of(direct_url)
