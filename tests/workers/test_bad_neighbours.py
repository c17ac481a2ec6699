"""Steps that crash their worker, block its loop, fork, or keep its process from exiting."""

import asyncio
import sys
import threading

import forkflow
from forkflow import Call, Filter
from forkflow.store.borrowed import Borrowed
from forkflow_console.exits import Exit
from forkflow_workers import Worker
from tests.support import forever, until, until_status


async def crash(sql, *ids):
    """A worker that had claimed these, in this order, is gone."""
    for id in ids:
        held = "status = 'RUNNING', worker = -1, token = nextval('forkflow.claim_token')"
        await sql.execute(f"UPDATE forkflow.run SET {held} WHERE id = $1", id)
    await Borrowed(lambda text, arguments: sql.fetch(text, *arguments), "forkflow").fetch(
        "reap", error=None, cause=None
    )
    return {row["id"] for row in await sql.fetch("SELECT id FROM forkflow.run WHERE status = 'ERROR'")}


async def test_publishing_is_not_progress(app, client, url, sql):
    published = []

    @app.step
    async def convert():
        await forkflow.publish("state", "converting")
        published.append(1)
        await forever()

    @app.workflow
    async def poison():
        await convert()

    await client.start(poison(), id="poison")
    for crashes in (1, 2):
        async with Worker(app, url, grace=0):
            await until(lambda n=crashes: len(published) == n)
        await sql.execute("UPDATE forkflow.run SET crashes = $1", crashes - 1)  # a clean stop has cleared it
        await crash(sql, "poison")
    assert await sql.fetchval("SELECT crashes FROM forkflow.run") == 2


async def test_a_suspect_fails_later_if_newer_work_ran_beside_it_and_an_older_suspect_never_does(client, sql):
    await client.start_many(Call("any").options(id=id) for id in ["bystander", "poison", *map(str, range(8))])
    failed = [await crash(sql, "bystander", "poison", str(number)) for number in range(8)]
    assert failed == [set()] * 7 + [{"poison"}]


async def test_other_work_goes_on_during_a_long_trial(app, client, url, sql):
    app.workflow(name="bystander")(forever)
    app.workflow(name="urgent")(asyncio.sleep)
    await client.start_many(Call("bystander") for _ in range(3))
    await sql.execute("UPDATE forkflow.run SET crashes = 20")
    async with Worker(app, url, grace=0):
        await until(lambda: client.count(Filter(status="RUNNING")))
        await (await client.start(Call("urgent", delay=0))).result(timeout=30)
        assert await client.count(Filter(status="RUNNING")) == 1


async def test_all_suspects_come_to_run_side_by_side(app, client, url, sql):
    app.workflow(name="bystander")(forever)
    await client.start_many(Call("bystander") for _ in range(10))
    await sql.execute("UPDATE forkflow.run SET crashes = 2")
    async with Worker(app, url, grace=0):
        await until(lambda: sql.fetchval("SELECT bool_and(status = 'RUNNING') FROM forkflow.run"))


async def test_a_worker_whose_loop_is_blocked_names_the_step_gives_up_and_later_goes_on(app, client, url):
    has_given_up, problems = threading.Event(), []

    @app.step
    async def hog():
        if not problems:
            has_given_up.wait(60)

    @app.workflow
    async def flow():
        await hog()

    def note_problems():
        problems.extend(worker.problems)
        has_given_up.set()

    worker = Worker(app, url, lease=1, max_block=2.5)
    worker.on_blocked = note_problems
    async with worker:
        await (await client.start(flow(), id="w1")).result()
        await until(lambda: worker.is_healthy)
    assert problems[0].startswith("Step 'hog' of workflow 'w1' is blocking the event loop, at ")


async def test_a_claim_that_keeps_failing_is_named_and_stops_no_other(app, client, url, sql, processes):
    app.workflow(name="job")(asyncio.sleep)
    app.queue("limited", rate=(100, 1))
    await sql.execute("ALTER TABLE forkflow.queue_start ADD CONSTRAINT broken CHECK (false)")
    stuck = await client.start(Call("job", delay=0), queue="limited")

    async def reported():
        return [each for info in await client.workers() for each in info.problems if "queue 'limited'" in each]

    async def doctor_objects():
        code, output = await processes.run("doctor", "--url", url)
        return code == Exit.FAILED and "isn't healthy" in output

    async with Worker(app, url, lease=2) as worker:
        assert '"broken"' in (await until(reported))[0]
        await (await client.start(Call("job", delay=0))).result()
        await until(doctor_objects, 60)  # a renewal that comes late carries no problems
        await sql.execute("ALTER TABLE forkflow.queue_start DROP CONSTRAINT broken")
        await until_status(client, stuck.id, "SUCCESS")
        await until(lambda: worker.is_healthy)


async def test_a_worker_with_no_free_thread_says_so(app, client, url):
    gate = threading.Event()

    @app.step
    def hang(number):
        gate.wait(60)

    @app.workflow
    async def wide():
        await asyncio.gather(*map(hang, range(3)))

    async with Worker(app, url, concurrency=1, lease=2) as worker:
        handle = await client.start(wide())
        await until(lambda: "No thread is free: 2 are in step 'hang'" in " ".join(worker.problems))
        gate.set()
        await handle.result()
        await until(lambda: worker.is_healthy)


_IN_A_HOST_APPLICATION = """
import asyncio, sys, urllib.request, forkflow, forkflow_workers, prometheus_client.multiprocess as shared
from prometheus_client import CollectorRegistry, generate_latest
app = forkflow.App()
app.workflow(asyncio.sleep)
async def main():
    async with forkflow_workers.Worker(app, sys.argv[1], metrics_port=0) as worker:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        print(direct.open(f"http://127.0.0.1:{worker.metrics_port}/metrics").read().decode())
        shared.MultiProcessCollector(registry := CollectorRegistry())
        print(generate_latest(registry).decode())
asyncio.run(main())
"""


async def test_gauges_are_right_where_the_application_shares_metrics_between_processes(url, processes, tmp_path):
    arguments = (sys.executable, "-c", _IN_A_HOST_APPLICATION, url)
    host = await processes.start(*arguments, PROMETHEUS_MULTIPROC_DIR=str(tmp_path))
    assert await host.wait() == 0
    assert [line for line in host.output().splitlines() if line.startswith("forkflow_healthy")] == [
        "forkflow_healthy 1.0"
    ]


async def test_a_step_that_blocks_the_loop_for_good_ends_its_worker_and_is_blamed(client, url, sql, processes):
    neighbour = await client.start(Call("gated", name="a"))
    worker = await processes.worker(url, "--lease", "2", "--max-block", "2")
    await until(lambda: "a at gate" in processes.effects())
    culprit = await client.start(Call("blocking"))
    assert await worker.wait() == 1
    assert "block_the_loop" in worker.output()
    await crash(sql)
    rows = await sql.fetch("SELECT id, status, solo_crashes FROM forkflow.run ORDER BY key")
    assert list(map(tuple, rows)) == [(neighbour.id, "PENDING", 0), (culprit.id, "PENDING", 1)]


async def test_a_pool_in_a_step_does_not_stop_the_worker_and_a_thread_does_not_keep_it(client, url, processes):
    worker = await processes.worker(url)
    for _ in range(2):
        await (await client.start(Call("untidy"))).result(timeout=60)
    assert "Worker stopping" not in worker.output()
    worker.terminate()
    assert await asyncio.wait_for(worker.wait(), 60) == 0
