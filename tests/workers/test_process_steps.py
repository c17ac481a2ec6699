"""Steps with `process=True`."""

import os
from contextlib import suppress
from decimal import Decimal

import psutil
import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import FORKFLOW, ended, until
from tests.workers import process_steps as steps


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


async def test_values_retries_and_current_work_and_the_process_lasts_as_long_as_the_worker(client, url):
    async with Worker(steps.app, url, step_processes=1):
        price, pid, id, key = await (await client.start(steps.doubling(), id="first")).result()
        assert await (await client.start(steps.pooling())).result() == [1, 2]
        _, next_pid, _, next_key = await (await client.start(steps.doubling())).result()
    assert (price, id) == (steps.Price(Decimal("2.50")), "first")
    assert next_pid == pid != os.getpid()
    assert key != next_key
    await until(lambda: is_gone(pid))


async def test_a_timeout_kills_the_process_and_its_children_and_the_next_step_gets_another(client, url, tmp_path):
    async with Worker(steps.app, url, step_processes=1):
        spinning, waiting = await client.start_many([steps.spinning(str(tmp_path / "pids")), steps.pooling()])
        with pytest.raises(forkflow.StepTimeout):
            await spinning.result()
        await until(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))
        assert await waiting.result() == [1, 2]


async def test_workflows_that_wait_for_a_process_leave_their_slots_to_other_kinds(client, url, tmp_path):
    await client.start_many(steps.lingering(str(tmp_path / "pids")) for _ in range(10))
    async with Worker(steps.app, url, step_processes=1, concurrency=2, grace=0):
        await (await client.start(steps.idling())).result(timeout=30)
        assert await client.count(forkflow.Filter(status="RUNNING")) <= 3


async def test_a_worker_whose_processes_all_hang_says_so(client, url, tmp_path, monkeypatch):
    monkeypatch.setattr("forkflow_workers.services.runners._PROCESS_PATIENCE", 0)

    async def stored():
        return [each for info in await client.workers() for each in info.problems if "No process is free" in each]

    pids = tmp_path / "pids"
    hung = await client.start(steps.lingering(str(pids)))
    async with Worker(steps.app, url, step_processes=1, lease=4, grace=0) as worker:
        await until(pids.exists, 60)
        assert not await stored()  # nothing waits yet
        waiting = await client.start(steps.pooling())
        assert "step 'linger' holds 1" in (await until(stored))[0]
        with monkeypatch.context() as patch:
            patch.setattr(steps.linger, "timeout", 3600)
            assert "No process is free" not in " ".join(worker.problems)
        await client.cancel(hung.id, force=True)
        await waiting.result()
        await until(lambda: worker.is_healthy)


async def test_a_step_process_dies_with_its_worker(client, url, processes, tmp_path):
    pids = tmp_path / "pids"
    await client.start(steps.lingering(str(pids)))
    worker = await processes.start(*FORKFLOW, "worker", f"{steps.__name__}:app", "--url", url)
    await until(lambda: pids.exists() and pids.read_text(), 60)
    worker.kill()
    await until(lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()))
    assert "workflow='lingering'" in next(line for line in worker.output().splitlines() if "Lingering" in line)


async def test_an_effect_is_judged_as_in_the_worker(client, url):
    async with Worker(steps.app, url, step_processes=1):
        hows = ["declined", "slip", "unstorable", "crash", "unsendable"]
        infos = {how: await ended(await client.start(steps.charging(how), id=how)) for how in hows}
    states = {how: (await client.effects(how))[0].state for how in hows}
    assert states == dict.fromkeys(hows, "UNKNOWN") | {"declined": "FAILED", "unsendable": "FAILED"}
    assert await client.handle("declined").result() == [402, "no funds"]
    assert 'int("not a number")' in infos["slip"].error.traceback
    assert "exit code 7" in infos["crash"].error.message
    assert "can't leave its process" in infos["unstorable"].error.message
    assert "can't be sent to its process" in infos["unsendable"].error.message


def needs_a_resource(text: forkflow.Inject[str]): ...


def test_what_no_other_process_could_run_is_refused(app):
    with pytest.raises(forkflow.DefinitionError, match="top level"):
        app.step(process=True, name="local")(lambda: None)
    with pytest.raises(forkflow.DefinitionError, match="Inject"):
        app.step(process=True)(needs_a_resource)
