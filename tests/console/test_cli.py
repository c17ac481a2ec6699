"""The `forkflow` command, and the library's manners about logging."""

import json
import os
import signal
import sys

import httpx
import pytest

from forkflow import Call
from tests.support import ended, until

APP = "tests.process_app:app"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["worker", "no_such_module:app"], "There is no module 'no_such_module'"),
        (["worker", "tests.process_app:ap"], "Did you mean 'app'"),
        (["worker", "broken:app"], "broken.py, line 2: ModuleNotFoundError: No module named 'not_installed'"),
        (["worker", "empty:app", "--processes", "2"], "has no workflows"),
        (["worker", ":app"], "should be module:app"),
        (["worker", APP, "--concurrency", "0"], "concurrency must be a whole number from 1"),
        (["worker", APP, "--processes", "0"], "--processes"),
        (["worker", APP, "--concurency", "5"], "--concurrency"),
        (["worker", APP, "--url", "postgresql://127.0.0.1:1/db"], "Can't reach"),
        (["worker", APP, "--url", "postgresql://127.0.0.1:1/db", "--processes", "2"], "Can't reach"),
        (["migrate", "--url", "localhost"], "postgresql://user:password@host"),
        (["worker", APP, "--metrics-port", "70000"], "port"),
        (["wroker"], "worker"),
    ],
)
async def test_bad_input_gets_a_message_and_no_traceback(processes, tmp_path, arguments, complaint):
    (tmp_path / "broken.py").write_text("import forkflow\nimport not_installed\n")
    (tmp_path / "empty.py").write_text("import forkflow\napp = forkflow.App()\n")
    code, output = await processes.run(*arguments, PYTHONPATH=str(tmp_path))
    assert code in (1, 2)
    assert complaint in output
    assert "Traceback" not in output


async def test_a_worker_serves_its_health_on_the_port_that_it_is_given(url, processes, unused_tcp_port):
    await processes.worker(url, "--metrics-port", str(unused_tcp_port), "--metrics-host", "127.0.0.1")
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{unused_tcp_port}", trust_env=False, timeout=30) as http:
        assert (await http.get("/health")).status_code == 200
        assert "forkflow_" in (await http.get("/metrics")).text


async def test_json_logs_report_failures_but_no_steps_and_no_values(client, url, processes):
    worker = await processes.worker(url, "--log-format", "json", "--queue", "a", "--queue", "b")
    await (await client.start(Call("quick", name="private"), queue="b")).result()
    await ended(await client.start(Call("quick", wrong="private"), queue="a", id="bad"))
    ignored = await client.start(Call("quick", name="private"))
    worker.send_signal(signal.SIGINT)
    assert await worker.wait() == 0
    events = [json.loads(line) for line in worker.output().splitlines()]
    assert [event["event"] for event in events] == [
        "Worker started",
        "Workflow failed",
        "Worker stopping",
        "Worker stopped",
    ]
    assert (events[1]["workflow_id"], events[1]["error"]) == ("bad", "InvalidArgument")
    assert "private" not in worker.output()
    assert (await ignored.get()).status == "PENDING"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, "Ctrl-C"])
async def test_processes_are_restarted_and_end_with_their_supervisor(url, sql, processes, ending):
    async def pids_once(condition):
        rows = await sql.fetch("SELECT split_part(process, ':', 2)::integer FROM forkflow.worker")
        return (pids := {row[0] for row in rows}) and condition(pids) and pids

    supervisor = await processes.worker(url, "--processes", "2", "--lease", "1")
    victim = min(await until(lambda: pids_once(lambda pids: len(pids) == 2)))
    os.kill(victim, signal.SIGKILL)
    await until(lambda: pids_once(lambda pids: len(pids) == 2 and victim not in pids))

    if ending == "Ctrl-C":
        os.killpg(supervisor.pid, signal.SIGINT)
    else:
        supervisor.send_signal(ending)
    assert await supervisor.wait() == (-ending if ending == signal.SIGKILL else 0)
    await until(lambda: supervisor.output().count("Worker stopped") == 2)
    assert "Traceback" not in supervisor.output()


async def test_a_first_program_needs_no_set_up_and_the_db_command_manages_its_database(processes):
    program = """if True:
        import asyncio, logging, structlog, forkflow, forkflow_workers
        app = forkflow.App()
        @app.workflow
        async def hello():
            return "hello"
        async def main():
            async with forkflow.connect() as client, forkflow_workers.Worker(app):
                print(await (await client.start(hello())).result(), structlog.is_configured(), logging.root.handlers)
        asyncio.run(main())
    """
    code, output = await processes.run("db", "status")
    assert (code, output[:11]) == (3, "Not created")
    try:
        first = await processes.start(sys.executable, "-c", program)
        assert await first.wait() == 0
        notice, answer = first.output().splitlines()
        assert "using a local PostgreSQL" in notice
        assert os.environ["FORKFLOW_HOME"] in notice
        assert answer == "hello False []"
        assert "is running" in (await processes.run("db", "status"))[1]
        _, url = await processes.run("db", "url")
        assert await processes.run("migrate", "--url", url.strip()) == (0, "The schema is up to date.\n")
    finally:
        assert await processes.run("db", "stop") == (0, "Stopped.\n")
    assert "is stopped" in (await processes.run("db", "status"))[1]
