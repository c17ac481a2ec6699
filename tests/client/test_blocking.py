"""The blocking client, and the async client on a loop that isn't its own."""

import ast
import asyncio
import gc
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import forkflow
from forkflow import Call, Filter, InvalidArgument
from forkflow.client import sync
from forkflow_workers import Worker
from tests.support import OUR_BACKENDS, until
from tests.sync_stub import STUB, stub_text


@pytest.fixture
def blocking(url):
    with forkflow.connect_sync(url) as client:
        yield client


@pytest.fixture
def job(app):
    outage = [True]

    @app.step
    async def double(number: int) -> int:
        if number < 0 and outage:
            outage.clear()
            raise ConnectionError("down")
        return 2 * number

    @app.workflow
    async def job(number: int) -> int:
        await forkflow.emit("progress", "begun")
        if number == 0:
            await forkflow.emit("progress", await forkflow.receive("in"))
        return await double(number)

    return job


async def test_everything_that_the_client_gives_blocks_too(app, url, blocking, job):
    def use():
        handle = blocking.start(job(0), id="a")
        progress = iter(handle.stream("progress"))
        assert next(progress) == "begun"  # while the workflow still waits
        with pytest.raises(forkflow.ResultTimeout):
            handle.result(timeout=0.01)
        handle.send("in", "told")
        assert (list(progress), handle.result(), handle.id, handle.latest().id) == (["told"], 0, "a", "a")

        with pytest.raises(ConnectionError, match="down"):
            blocking.start(job(-1)).result()
        plan = blocking.plan_fork(Filter(status="ERROR"))
        assert plan.forked == 1
        recovery = plan.apply()
        assert isinstance(recovery, forkflow.SyncRecovery)
        assert recovery.finished().succeeded == 1
        assert [each.id for each in blocking.recoveries()] == [recovery.id]

        assert len(blocking.pin(Filter(status="ERROR"))) == 1
        blocking.queue("q").pause()
        assert blocking.queue("q").get().paused
        assert blocking.create_schedule("new year", "0 0 1 1 *", job(4)).trigger().result() == 8
        with pytest.raises(forkflow.NotFound):
            list(blocking.list(after="nobody"))

    async with Worker(app, url):
        await asyncio.to_thread(use)


async def test_threads_share_a_client(app, url, blocking, job):
    def use():
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(lambda number: blocking.start(job(number)).result(), range(1, 41)))

    async with Worker(app, url):
        assert await asyncio.to_thread(use) == list(range(2, 82, 2))


async def test_a_step_may_use_it_and_a_workflows_own_code_may_not(app, client, url, blocking):
    def start():
        return blocking.start(Call("other")).id

    step = app.step(start)

    @app.workflow
    async def flow(in_step):
        return await step() if in_step else start()

    async with Worker(app, url):
        with pytest.raises(forkflow.ForkflowError, match="replay"):
            await (await client.start(flow(False))).result()
        id = await (await client.start(flow(True))).result()
    assert [each.id async for each in client.list(Filter(workflow="other"))] == [id]


def test_calls_are_drawn_in_the_callers_thread_and_listed_in_order(blocking):
    def calls(mine=threading.current_thread()):  # noqa: B008
        for number in range(1200):
            assert threading.current_thread() is mine
            yield Call("job").options(id=str(number))

    ids = [handle.id for handle in blocking.start_many(calls())]
    assert ids == [each.id for each in blocking.list()] == list(map(str, range(1200)))
    with pytest.raises(ZeroDivisionError):
        blocking.start_many(Call("job", n=1 / n) for n in (1, 0))


async def test_closing_or_dropping_a_client_ends_its_calls_and_connections(direct_url, sql):
    closed, dropped = forkflow.connect_sync(direct_url), forkflow.connect_sync(direct_url)
    handle = closed.start(Call("job"))
    waits = [asyncio.create_task(asyncio.to_thread(wait)) for wait in (handle.result, lambda: list(handle.stream("s")))]
    await until(lambda: sql.fetchval(f"SELECT count(*) {OUR_BACKENDS} AND query LIKE 'LISTEN%'"))
    closed.close()
    for wait in waits:
        with pytest.raises(InvalidArgument, match="closed"):
            await wait
    with pytest.raises(InvalidArgument, match="closed"):
        handle.get()

    assert dropped.count() == 1
    del dropped
    gc.collect()
    await until(lambda: sql.fetchval(f"SELECT count(*) = 0 {OUR_BACKENDS}"))
    await until(lambda: "forkflow-client" not in [thread.name for thread in threading.enumerate()])


def test_an_interrupted_call_leaves_the_client_usable(blocking):
    def calls():
        yield Call("job")
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        blocking.start_many(calls())
    assert blocking.count() == 0


FORKING = """
import os, sys, forkflow, psycopg

def inserting_backends():
    with psycopg.connect(sys.argv[1]) as sql:
        return set(sql.execute(f"SELECT pid {sys.argv[2]} AND query LIKE 'WITH started AS%'"))

client = forkflow.connect_sync(sys.argv[1])
client.start(forkflow.Call("job"), id="first")
handle, queue, parents = client.handle("first"), client.queue("default"), inserting_backends()
for uses_it in (True, False):
    if not (child := os.fork()):
        if uses_it:
            client.start(forkflow.Call("job"))
            assert (handle.get().id, queue.get().ready) == ("first", 2)
            assert inserting_backends() > parents
        sys.exit()  # which runs finalizers, as a web server's worker does
    assert os.waitpid(child, 0)[1] == 0
assert parents and parents <= inserting_backends()
print(client.count())
"""


def test_a_forked_process_gets_its_own_connections_and_spares_its_parents(direct_url):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, direct_url, OUR_BACKENDS]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=80)
    assert (ran.stdout, ran.stderr) == ("2\n", "")


def test_the_stub_has_the_async_clients_signatures():
    stub = ast.parse(STUB.read_text())
    assert ast.unparse(stub) == ast.unparse(ast.parse(stub_text())), "Run `make stubs`."
    for cls in (each for each in stub.body if isinstance(each, ast.ClassDef)):
        methods = {each.name for each in cls.body if isinstance(each, ast.FunctionDef) and not each.decorator_list}
        assert methods <= set(dir(getattr(sync, cls.name)))


def test_no_library_is_imported_until_it_is_used():
    program = "import sys, forkflow_workers; print({'django', 'psycopg', 'sqlalchemy'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


async def test_an_async_client_refuses_another_loop_before_it_does_anything(client):
    handle = await client.start(Call("job"), id="a")

    async def read_stream():
        return [item async for item in handle.stream("s")]

    for call in (
        lambda: client.start(Call("job")),
        lambda: client.start_many([Call("job")]),
        lambda: client.fork("a", cancel=True),
        client.queue("default").pause,
        client.close,
        handle.result,
        handle.cancel,
        read_stream,
    ):
        with pytest.raises(InvalidArgument, match="another event loop"):
            await asyncio.to_thread(asyncio.run, call())
    assert [(each.id, each.status) async for each in client.list()] == [("a", "PENDING")]
    assert await handle.cancel()
