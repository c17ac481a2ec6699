"""Large calls of start_many, which take a plain INSERT where they can and never wait for the server idly."""

import time

import psycopg
import pytest

import forkflow
from forkflow import Call, Filter
from tests.proxy import proxy_to


def calls(numbers, **options):
    return (Call("file", number=n).options(id=f"w{n}", **options) for n in numbers)


async def test_ids_that_exist_or_repeat_start_once_and_keep_their_order(client):
    await client.start_many(calls(range(300, 900)))
    handles = await client.start_many(calls([*range(1000), 7]))
    assert [handle.id for handle in handles] == [f"w{n}" for n in [*range(1000), 7]]
    assert [info.id async for info in client.list()] == [
        f"w{n}" for n in [*range(300, 900), *range(300), *range(900, 1000)]
    ]


async def test_an_id_with_another_input_is_a_conflict_and_the_rest_start(client):
    await client.start(Call("file", number="other"), id="w5")
    with pytest.raises(forkflow.IdConflict, match="'w5'"):
        await client.start_many(calls(range(600)))
    assert await client.count() == 600


async def test_a_deduplication_key_is_joined(client):
    handles = await client.start_many(calls(range(600), dedupe="same"))
    assert {handle.id for handle in handles} == {"w0"}


async def test_an_id_that_exists_leaves_the_callers_transaction_whole(client, sql):
    await client.start_many(calls([5]))
    async with sql.transaction():
        await client.start_many(calls(range(600)), connection=sql)
    assert await client.count() == 600


async def test_a_lost_reply_starts_nothing_twice(direct_url):
    async with proxy_to(direct_url) as proxy, forkflow.connect(proxy.url) as client:
        proxy.lose_reply_to(b"w599")
        await client.start_many(calls(range(600)))
        assert (proxy.replies_lost, await client.count(Filter(workflow="file"))) == (1, 600)


async def test_a_batch_is_stored_while_the_next_is_still_being_made(client, direct_url):
    def slowly():
        yield from (Call("file", text="x" * 300) for _ in range(2500))  # far more than a socket's buffer holds
        with psycopg.connect(direct_url, autocommit=True) as sql:
            for turn in range(60):  # too few to fill the second batch
                if sql.execute("SELECT FROM forkflow.run LIMIT 1").rowcount:
                    return
                time.sleep(turn**2 / 2000)
                yield Call("file", text="x" * 2**16)
        pytest.fail("The first batch waited for the second.")

    await client.start_many(slowly())
