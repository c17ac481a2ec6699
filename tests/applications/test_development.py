"""Decorators around steps, notebooks, unit tests of steps, and a client in the wrong place."""

import asyncio
import functools
import inspect
import subprocess
import sys

import pytest
import tenacity

import forkflow
from forkflow import DefinitionError, InvalidArgument
from forkflow_workers import Worker
from forkflow_workers.testing import running_as
from tests.support import ended, replay

again = tenacity.retry(stop=tenacity.stop_after_attempt(5), wait=tenacity.wait_fixed(0.001), reraise=True)


@pytest.mark.parametrize("place", ["beneath", "above", "above a def", "above a child"])
async def test_tenacity_takes_effect_and_replays(app, client, url, sql, place):
    tries = []

    def blocking():
        tries.append(1)
        if len(tries) < 3:
            raise ConnectionError
        return "done"

    async def flaky():
        return blocking()

    decorated = {
        "beneath": lambda: app.step(again(flaky)),
        "above": lambda: again(app.step(flaky)),
        "above a def": lambda: again(app.step(blocking)),
        "above a child": lambda: again(app.workflow(flaky)),
    }[place]()

    @app.workflow
    async def job():
        return await decorated()

    async with Worker(app, url):
        assert await (await client.start(job(), id="j")).result() == "done"
    assert ((await replay(client, sql, app, url, "j")).result, len(tries)) == ("done", 3)


async def test_tenacity_above_an_effect_repeats_no_attempt_that_is_in_doubt(app, client, url):
    charges = []

    @again
    @app.step(once=True)
    async def charge():
        charges.append(1)
        raise TimeoutError

    @app.workflow
    async def bill():
        await charge()

    async with Worker(app, url):
        assert ((await ended(await client.start(bill()))).error.type, charges) == ("OutcomeUnknown", [1])
    with pytest.raises(InvalidArgument, match="Put that one beneath it"):
        await client.start(hidden := again(bill)())
    hidden.close()


def first(function):
    @functools.wraps(function)
    async def wrapper(*args, dry_run=False, **kwargs):
        return "dry" if dry_run else await function("session", *args, **kwargs)

    return wrapper


def by_keyword(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, session="session", **kwargs)

    return wrapper


async def test_a_decorator_beneath_a_step_supplies_an_argument(app, client, url, sql):
    saved = []

    @app.step(once=True)
    @first
    async def save(session, order):
        saved.append(order)
        if order == 2:
            raise TimeoutError
        return f"{order} in {session}"

    @save.verify(delay=0)
    async def find(order):
        return f"{order} found"

    @app.step
    @by_keyword
    def load(order, session):
        return f"{order} from {session}"

    @app.workflow
    async def job():
        with pytest.raises(InvalidArgument, match="Wrong arguments"):
            await save(1, ordr=2)
        return [await save(orders[0]), await save(order=2), await save(3, dry_run=True), await load(4)]

    orders = [1]
    async with Worker(app, url):
        results = await (await client.start(job(), id="j")).result()
    assert results == ["1 in session", "2 found", "dry", "4 from session"]
    orders = [9]
    assert ((await replay(client, sql, app, url, "j")).error.type, saved) == ("ReplayMismatch", [1, 2])


def test_a_step_keeps_its_signature_and_a_plain_one_stays_plain_in_another_app(app):
    @app.step
    def double(number: int) -> int:
        return 2 * number

    assert str(inspect.signature(double)) == "(number: int) -> int"
    assert forkflow.App("v2").step(double)(2) == 4


NOTEBOOK = """
import forkflow
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell(user_ns={"app": (app := forkflow.App()), "forkflow": forkflow})
shell.showtraceback = lambda *args, **kwargs: None
CELL = '''
@app.step(formerly="hi")
def greet(): return {!r}
@app.workflow
async def hello(): ...
@app.lifespan
async def http(): yield
@app.on_failure
async def alert(info): ...
class Timing(forkflow.Middleware): ...
app.use(Timing())
app.queue("mail")
app.schedule("* * * * *", hello)
'''
for word, store_history in ("a", False), ("a", False), ("b", True), ("b", True):
    shell.run_cell(CELL.format(word), store_history).raise_error()
    print(app.steps["greet"](), app.steps_by_any_name["hi"](), len(app.middleware.members))
for cell in (
    "@app.step\\ndef twice(): ...\\n@app.step\\ndef twice(): ...",
    "for _ in 1, 2:\\n    @app.step\\n    def looped(): ...",
    "@app.step(name='greet')\\ndef another(): ...",
):
    print(type(shell.run_cell(cell).error_in_exec).__name__)
"""


def test_a_notebook_cell_can_be_run_again_and_real_duplicates_are_refused(tmp_path, monkeypatch, app):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    ran = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True)
    printed = [line for line in ran.stdout.splitlines() if not line.startswith("Out[")]
    assert printed == ["a a 1", "a a 1", "b b 1", "b b 1", *["DefinitionError"] * 3], ran.stderr
    app.step(len)
    with pytest.raises(DefinitionError, match="already has a step"):
        app.step(len)


async def test_a_step_that_calls_current_can_be_called_directly(app):
    @app.step
    def key():
        return forkflow.current().idempotency_key

    @app.step(once=True)
    async def charge():
        await asyncio.sleep(0)
        now = forkflow.current()
        assert key() == now.idempotency_key
        return now

    one, other = await asyncio.gather(charge(), charge())
    assert (one.step, one.attempt) == ("charge", 1)
    assert len({one.idempotency_key, other.idempotency_key, key()}) == 3
    with running_as(workflow_id="b~fork7", attempt=2, idempotency_key="k"):
        now = await charge()
    assert (now.first_id, now.step, now.attempt, now.idempotency_key) == ("b", "charge", 2, "k")
    with pytest.raises(forkflow.ForkflowError, match="only inside"):
        forkflow.current()
    with pytest.raises(InvalidArgument, match="Did you mean 'attempt'"):
        running_as(attemt=1)


async def test_a_client_is_refused_in_a_workflows_own_code_and_works_in_a_step(app, client, url):
    blocking = await asyncio.to_thread(forkflow.connect_sync, url)

    async def start_blocking():
        blocking.start(other())

    uses = [
        lambda: client.start(other()),
        lambda: client.start_many([other()]),
        lambda: client.send("j", "topic"),
        lambda: client.cancel("j"),
        lambda: client.fork("j"),
        lambda: client.get("j"),
        lambda: client.handle("j").result(),
        lambda: client.handle("j").value("key"),
        lambda: client.queue("default").pause(),
        lambda: forkflow.connect(url),
        start_blocking,
    ]

    @app.workflow
    async def other(): ...

    @app.step
    async def count():
        return await client.count()

    @app.workflow
    async def job():
        for use in uses:
            with pytest.raises(forkflow.ForkflowError, match="replay would repeat"):
                await use()
        return await count()

    try:
        async with Worker(app, url):
            assert await (await client.start(job(), id="j")).result(timeout=30) == 1
    finally:
        await asyncio.to_thread(blocking.close)


async def test_once_per_refuses_an_argument_whose_place_a_decorator_makes_uncertain(app, client, url):
    def with_session(function):
        @functools.wraps(function)
        async def supplied(*args, **kwargs):
            return await function("session", *args, **kwargs)

        return supplied

    @app.step(once_per="invoice")
    @with_session
    async def charge(session, invoice, patience=30):
        return invoice

    @app.workflow
    async def bill(by_keyword):
        return await (charge(invoice=42, patience=5) if by_keyword else charge(42, 5))

    async with Worker(app, url):
        assert await (await client.start(bill(True))).result() == 42
        with pytest.raises(forkflow.InvalidArgument, match="Pass invoice= by keyword"):
            await (await client.start(bill(False))).result()
