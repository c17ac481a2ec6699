"""Transactions and messages are effects too."""

import asyncio

import pytest

import forkflow
from forkflow import Filter
from tests.effects.shop import result_of, shop_fixture, stop_of  # noqa: F401
from tests.support import ended, stall, until


@pytest.fixture
async def booked(sql):
    await sql.execute("CREATE TABLE booking (id serial, customer text, cents int)")

    async def rows():
        return [tuple(row) for row in await sql.fetch("SELECT customer, cents FROM booking ORDER BY id")]

    return rows


def booking(shop, body=None, cents=100, **options):
    async def order():
        await shop.note(await shop.book("ann"))
        await shop.ship()

    @shop.write(body or order).transaction(**options)
    async def book(connection, customer):
        await connection.execute("INSERT INTO booking (customer, cents) VALUES ($1, $2)", customer, cents)
        return cents

    shop.book = book
    return shop.worker()


async def test_a_fixed_transaction_runs_again_only_when_that_is_said(shop, booked):
    booking(shop)
    await shop.fail()
    async with booking(shop, cents=90):
        refusal = await shop.refusal("book")
        assert (refusal.reason, await booked()) == ("effect_kept", [("ann", 100)])
        result_of(await shop.follow(refusal, "rerun"))
    assert (await booked(), shop.notes) == ([("ann", 100), ("ann", 90)], [100, 90])


@pytest.mark.parametrize("options", [{}, {"name": "reserve", "formerly": "book"}], ids=["same", "renamed"])
async def test_a_fork_from_the_beginning_keeps_a_transaction(shop, booked, options):
    booking(shop)
    await shop.fail()
    async with booking(shop, **options):
        result_of(await shop.fork(0))
    assert await booked() == [("ann", 100)]


async def test_racing_transactions_with_one_identity_commit_once(shop, booked):
    async def order():
        return await asyncio.gather(*(shop.book("ann") for _ in range(5)))

    async with booking(shop, order, once_per="customer"):
        assert result_of(await shop.run()) == [100] * 5
    assert (await booked(), await shop.states("book")) == ([("ann", 100)], ["DONE"])


async def test_workflows_that_time_out_as_they_commit_are_booked_once(shop, client, sql, booked):
    async def order(customer):
        await shop.book(customer)
        await forkflow.receive("go")

    async def are_committing_or_late():
        waiting = await sql.fetchval(
            "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid)) AND NOT granted"
        )
        return waiting + await client.count(Filter(status="ERROR")) >= len(customers)

    async def are_recovered():
        await (await client.fork_many(Filter(unrecovered=True))).finished()  # a fork may time out too
        return await client.count(Filter(status="SUCCESS")) == len(customers)

    customers = ["ann", "bob", "cat"]
    await stall(sql, "INSERT", "checkpoint", "NEW.name = 'book'")
    async with booking(shop, order):
        handles = await client.start_many(shop.order(each).options(id=each, timeout=1) for each in customers)
        await until(are_committing_or_late)
        await sql.execute("SELECT pg_sleep_until(now() + '1 second'), pg_advisory_unlock(1)")
        assert {stop_of(await ended(handle)) for handle in handles} == {"WorkflowTimeout"}
        for handle in handles:
            await handle.send("go")
        await until(are_recovered)
    assert sorted(await booked()) == [(each, 100) for each in customers]


@pytest.mark.parametrize("is_changed", [False, True])
async def test_a_fork_does_not_send_a_message_again(shop, client, is_changed):
    def sending(value):
        async def order():
            await forkflow.send("inbox", "mail", value)
            await shop.ship()

        @shop.write(order).workflow
        async def inbox():
            return [await forkflow.receive("mail"), await forkflow.receive("mail")]

        return inbox

    handle = await client.start(sending("first")(), id="inbox")
    await shop.fail()
    sending("changed" if is_changed else "first")
    async with shop.worker():
        info = await shop.fork(0)
        assert stop_of(info) == "ReplayMismatch" if is_changed else info.status == "SUCCESS"
        await handle.send("mail", "last")
        assert result_of(await ended(handle)) == ["first", "last"]
    assert [each.state for each in await client.effects("order")] == ["DONE"]
