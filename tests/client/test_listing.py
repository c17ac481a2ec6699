"""A listing has its own statement and its own short cuts, and must still agree with the views."""

from decimal import Decimal

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.support import ended

VALUES = [
    "gold",
    "golden",
    "g_ld",
    "100%",
    'say "gold"',
    "a\\b",
    "line\n",
    "é",
    "",
    "1",
    1,
    None,
    Decimal("1.5"),
    ["gold"],
]


async def test_a_value_in_the_input_or_the_attributes_finds_exactly_its_workflows(client):
    await client.start(Call("file"))
    await client.start_many(
        Call("file", tier=value).options(id=f"w{n}", attributes={"tier": value}) for n, value in enumerate(VALUES)
    )
    for field in ("input", "attributes"):

        async def found(wanted, field=field):
            return [info.id async for info in client.list(Filter(**{field: wanted}))]

        for n, value in enumerate(VALUES):
            assert await found({"tier": value}) == [f"w{n}"]
        assert await found([{"tier": "golden"}, {"tier": 1}]) == ["w1", "w10"]
    assert await client.count(Filter(attributes={})) == len(VALUES) + 1


async def test_a_listing_shows_what_the_view_does(app, client, url, sql):
    @app.workflow
    async def child():
        raise ValueError

    @app.workflow
    async def parent(name: str):
        await child()

    async with Worker(app, url):
        await ended(await client.start(parent("a"), id="first", key="acme"))
        await ended(await client.fork("first", reason="by hand"))
        await (await client.fork_many(Filter(workflow="parent", unrecovered=True), reason="in bulk")).finished()
    await client.start(Call("later"), delay=3600)

    rows = {row["id"]: dict(row) for row in await sql.fetch("SELECT * FROM forkflow.workflows")}
    columns = forkflow.WorkflowInfo.__dataclass_fields__.keys() & rows["first"].keys()
    columns -= {"input", "result", "error", "attributes"}  # which the view gives as text
    listed = {info.id: info async for info in client.list()}
    assert {id: {name: getattr(info, name) for name in columns} for id, info in listed.items()} == {
        id: {name: row[name] for name in columns} for id, row in rows.items()
    }
    assert [name for name in columns if all(row[name] is None for row in rows.values())] == []
    assert await client.count(Filter(input={"name": "a"})) == 3
    assert [info.input for info in listed.values() if info.workflow == "parent"] == [{"name": "a"}] * 3
