"""Streams that are resumed, typed, and started again."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, SecretStr

import forkflow
from forkflow.values.encryption import encrypts_all
from forkflow_workers import Worker
from tests.support import dump_of, ended, forever, replay


async def read(handle, name="out", **options):
    return [item async for item in handle.stream(name, with_offsets=True, **options)]


def standing(items):
    """What a reader shows if it follows the manual."""
    shown = {}
    for item in items:
        for offset in item.replaces:
            shown.pop(offset, None)
        shown[item.offset] = item.value
    return list(shown.values())


async def run(app, client, url, call):
    async with Worker(app, url):
        await ended(handle := await client.start(call))
    return handle


async def test_a_reader_goes_on_after_any_offset_across_pages_and_histories(app, client, url):
    @app.step
    async def burst(first: int) -> None:
        await asyncio.gather(*(forkflow.emit("out", first + number) for number in range(600)))

    @app.workflow
    async def flow(first: int = 0) -> None:
        await burst(first)
        await forkflow.emit("other", "not this one")
        await forkflow.emit("out", first + 600)
        if not first:
            await forkflow.continue_as(flow(601))

    handle = await run(app, client, url, flow())
    items = await read(handle)
    assert [item.value for item in items] == list(range(1202)) and not any(item.replaces for item in items)
    for index in (0, 499, 600, 1201):
        assert await read(handle, after=items[index].offset) == items[index + 1 :]
    assert [number async for number in handle.stream("out", after=items[-2].offset)] == [1201]


async def test_a_retry_replaces_only_its_own_calls_items_on_each_stream(app, client, url):
    @app.step(retry=forkflow.Retry(attempts=4, delay=0))
    async def speak(name: str, attempts: int) -> None:
        attempt = forkflow.current().attempt
        for word in () if attempt == 2 else "ab":
            await forkflow.emit("out", f"{name}{attempt}{word}")
            await forkflow.emit("log", f"{name}{attempt}")
        if attempt < attempts:
            raise ConnectionError

    @app.workflow
    async def flow() -> None:
        await forkflow.emit("out", "start")
        await asyncio.gather(speak("x", 4), speak("y", 1))
        await speak("z", 1)

    handle = await run(app, client, url, flow())
    items = await read(handle)
    assert sorted(standing(items)) == ["start", "x4a", "x4b", "y1a", "y1b", "z1a", "z1b"]
    assert sorted(standing(await read(handle, "log"))) == ["x4", "x4", "y1", "y1", "z1", "z1"]
    value_at = {item.offset: item.value for item in items}
    assert {item.value: [value_at[each] for each in item.replaces] for item in items if item.replaces} == {
        "x3a": ["x1a", "x1b"],
        "x4a": ["x3a", "x3b"],
    }
    assert [value async for value in handle.stream("out")] == list(value_at.values())


async def test_a_step_that_was_cut_off_starts_its_output_again(app, client, url):
    runs = []

    @app.step
    async def speak() -> None:
        runs.append(len(runs) + 1)
        await forkflow.emit("out", f"run {runs[-1]}")
        if len(runs) < 3:
            await forever()

    @app.workflow
    async def flow() -> None:
        await speak()

    handle, items = await client.start(flow()), []
    for _ in range(2):
        async with Worker(app, url, grace=0):
            items.append(await anext(handle.stream("out", after=items[-1].offset if items else 0, with_offsets=True)))
    async with Worker(app, url):
        items += await read(handle, after=items[-1].offset)
    assert [item.replaces for item in items] == [(), (items[0].offset,), (items[1].offset,)]
    assert standing(items) == ["run 3"]


async def test_a_reader_that_moves_to_a_fork_is_told_what_was_dropped(app, client, url):
    @app.step(retry=forkflow.Retry(attempts=2, delay=0))
    async def speak(word: str) -> None:
        now = forkflow.current()
        await forkflow.emit("out", f"{word} {now.attempt}")
        if now.attempt == 1 or (word == "late" and now.workflow_id == now.first_id):
            raise ConnectionError

    @app.workflow
    async def flow() -> None:
        await speak("early")
        await speak("late")

    source = await run(app, client, url, flow())
    seen = await read(source)
    async with Worker(app, url):
        fork = await client.fork(source.id)
        fresh = await read(fork)
    assert standing(fresh) == ["early 2", "late 2"]
    for count in range(1, len(seen) + 1):
        rest = await read(fork, after=seen[count - 1].offset)
        assert standing(seen[:count] + rest) == standing(fresh)
    assert rest[0].replaces == (seen[2].offset, seen[3].offset)
    assert await read(fork, after=fresh[2].offset) == fresh[3:]


class Kind(Enum):
    PRICE = "price"


@dataclass
class Quote:
    kind: Kind
    amount: Decimal


class Login(BaseModel):
    password: SecretStr


@pytest.fixture(params=["secrets", "all"])
def encrypt(request, monkeypatch):
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
    monkeypatch.setenv("FORKFLOW_ENCRYPT", request.param)
    encrypts_all.cache_clear()
    yield request.param
    encrypts_all.cache_clear()


async def test_items_are_rebuilt_as_their_type(app, client, url, direct_url, encrypt):
    quote, login = Quote(Kind.PRICE, Decimal("12.50")), Login(password="hunter2")

    @app.step
    async def sign_in() -> None:
        await forkflow.emit("logins", login)

    @app.workflow
    async def flow() -> None:
        await sign_in()
        for item in (quote, "not a quote", quote):
            await forkflow.emit("out", item)

    handle = await run(app, client, url, flow())
    assert [item async for item in handle.stream("logins", type=Login)] == [login]
    first, bad, _ = await read(handle)
    assert first.value == {"kind": "price", "amount": Decimal("12.50")}
    typed = handle.stream("out", type=Quote)
    assert await anext(typed) == quote
    with pytest.raises(forkflow.UnloadableValue, match=f"At offset {bad.offset}: An item of stream 'out'"):
        await anext(typed)
    assert standing(await read(handle, after=bad.offset, type=Quote)) == [quote]
    dump = await dump_of(direct_url)
    assert "hunter2" not in dump and ("not a quote" in dump) == (encrypt != "all")


async def test_items_count_towards_the_size_of_a_history_and_not_as_steps(app, client, sql, url, monkeypatch):
    monkeypatch.setattr("forkflow.replay.execution.MAX_STEPS", 2)
    monkeypatch.setattr("forkflow.replay.execution.MAX_HISTORY_BYTES", 20_000)

    @app.step
    async def speak(count: int) -> None:
        for number in range(count):
            await forkflow.emit("out", number)

    @app.workflow
    async def flow(in_step: int, in_workflow: int) -> None:
        await speak(in_step)
        for number in range(in_workflow):
            await forkflow.emit("out", number)
        await speak(0)

    handle = await run(app, client, url, flow(10, 10))
    assert (await replay(client, sql, app, url, handle.id)).status == "SUCCESS"
    assert len(await read(handle)) == 20
    for call in (flow(100, 0), flow(0, 100)):
        with pytest.raises(forkflow.LimitExceeded, match="MiB of results and stream items"):
            await (await run(app, client, url, call)).result()


@pytest.mark.parametrize("after", [-1, "7", 1.5, 2**63])
async def test_a_bad_offset_is_refused_at_the_call(client, after):
    with pytest.raises(forkflow.InvalidArgument, match="after"):
        client.handle("any").stream("out", after=after)
