"""Single starts and forks that are made at once share a statement, and still get each its own answer."""

import asyncio

import forkflow
from forkflow import Call, Filter
from tests.support import until


async def test_each_start_gets_its_own_answer(client):
    calls = [Call("job", n=n).options(id=f"{n % 40}") for n in (*range(40), 5, 45)]
    answers = await asyncio.gather(*map(client.start, calls), return_exceptions=True)
    assert [handle.id for handle in answers[:-1]] == [*map(str, range(40)), "5"]
    assert isinstance(answers[-1], forkflow.IdConflict)
    assert await client.count() == 40


async def test_a_start_that_waits_for_a_callers_transaction_holds_up_no_other(client, sql):
    async with sql.transaction():
        await client.start(Call("job"), id="held", connection=sql)
        blocked, free = (asyncio.create_task(client.start(Call("job"), id=id)) for id in ("held", "free"))
        await until(free.done)
        assert not blocked.done()
    assert [(await each).id for each in (blocked, free)] == ["held", "free"]


async def test_each_fork_gets_its_own_answer_and_keeps_its_record_when_others_are_purged(client, sql):
    await client.start_many(Call("job").options(id=id) for id in ("a", "b", "c", "live"))
    await client.cancel(Filter(ids=["a", "b", "c"]))
    asked = [("a", "x"), ("b", "x"), ("a", "x"), ("c", "y"), ("live", "x"), ("nobody", "x")]
    *forks, live, nobody = await asyncio.gather(
        *(client.fork(id, reason=reason) for id, reason in asked), return_exceptions=True
    )
    infos = [await fork.get() for fork in forks]
    assert [(info.forked_from, info.fork_reason) for info in infos] == asked[:4]
    assert infos[0].id == infos[2].id
    assert (type(live), type(nobody)) == (forkflow.ForkRefused, forkflow.NotFound)
    assert await sql.fetchval("SELECT count(*) FROM forkflow.fork_request") == 2

    await client.cancel(forks[0].id)
    assert await client.purge(Filter(ids="a")) == 2
    assert (await forks[1].get()).fork_reason == "x"
    await client.cancel(Filter())
    await client.purge(Filter())
    assert await sql.fetchval("SELECT count(*) FROM forkflow.fork_request") == 0
