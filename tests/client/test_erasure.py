"""After a purge, a dump no longer has the person's data, or the purge says what stayed."""

import forkflow
from forkflow import Filter
from forkflow_workers import Worker
from tests.support import dump_of, ended, until

ADA, BOB = "ada@example.com", "bob@example.com"


async def test_a_dump_no_longer_has_the_persons_data(app, client, url, direct_url):
    @app.step(once_per="email")
    async def charge(email: str) -> str:
        return email

    @app.step
    async def notify(email: str) -> str:
        raise ValueError(email)

    @app.workflow
    async def receipt(email: str) -> str:
        return await charge(email)

    @app.workflow
    async def bill(email: str) -> str:
        await receipt(email)
        return await notify(email)

    ada = Filter(input={"email": ADA})
    async with Worker(app, url):
        for id, email in (("a", ADA), ("b", BOB)):
            await ended(handle := await client.start(bill(email), id=id))
            await handle.send("note", email)
        own = await client.fork_many(ada, reason=f"{ADA} asked")
        await own.finished(timeout=20)
        latest = [(await client.handle(id).latest()).id for id in "ab"]
        results = {id: {"notify": email} for id, email in zip(latest, (ADA, BOB), strict=True)}
        shared = await client.fork_many(Filter(ids=latest), results=results, reason="outage")
        await shared.finished(timeout=20)

    purged = await client.purge(ada)
    assert (purged, purged.kept) == (4, ())
    dump = await dump_of(direct_url)
    assert ADA not in dump
    assert BOB in dump
    assert (await own.get()).filter == {"erased": ["input"]}
    assert (await shared.get()).reason == "outage"
    assert await (await client.handle("b").latest()).result() == BOB


async def test_thousands_go_and_their_neighbours_stay(app, client, url, direct_url):
    @app.step(once=True)
    async def charge(email: str) -> str:
        return email

    @app.workflow
    async def bill(email: str) -> str:
        return await charge(email)

    async def have_all_succeeded():
        return await client.count(Filter(status="SUCCESS")) == 2200

    await client.start_many(bill(ADA if number % 11 else BOB) for number in range(2200))
    async with Worker(app, url):
        await until(have_all_succeeded, timeout=120)
    purged = await client.purge(Filter(input={"email": ADA}))
    assert (purged, purged.kept, await client.count(Filter())) == (2000, (), 200)
    assert ADA not in await dump_of(direct_url)


async def test_it_says_which_matches_stay_and_why(app, client, url):
    @app.step(once=True)
    async def charge() -> None:
        raise TimeoutError

    @app.workflow
    async def bill(email: str, how: str) -> None:
        if how == "in_doubt":
            await charge()
        if how == "unrecovered":
            raise ValueError

    @app.workflow
    async def bill_all() -> None:
        await bill(ADA, "child")

    async with Worker(app, url):
        for how in ("fine", "in_doubt", "unrecovered"):
            await ended(await client.start(bill(ADA, how), id=how))
        await ended(await client.start(bill_all(), id="all"))
    await client.start(forkflow.Call("bill", email=ADA, how="live"), id="live")

    purged = await client.purge(Filter(input={"email": ADA}))
    assert purged == 1
    reasons = {each.root_id: each.reason for each in purged.kept}
    assert reasons == {"in_doubt": "in_doubt", "unrecovered": "unrecovered", "all": "root_not_selected", "live": "live"}
    assert "'all', which wasn't selected" in str(purged.kept[2])
