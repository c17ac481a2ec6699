"""`forkflow worker --reload`, in a project of its own."""

import os
import signal

import psutil

import forkflow
from tests.support import FORKFLOW, until

APP = """
import forkflow

app = forkflow.App()

@app.workflow
async def greet() -> str:
    return {words!r} + await forkflow.receive("name")
"""


async def test_it_follows_edits_outlasts_broken_code_and_stops_on_ctrl_c(client, url, processes, tmp_path):
    (project := tmp_path / "project").mkdir()

    def save(text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(project / "shop.py")

    async def until_logged(text, times):
        await until(lambda: worker.output().count(text) >= times or worker.returncode is not None, timeout=60)
        assert worker.returncode is None, worker.output()

    save("def broken(:")
    command = (*FORKFLOW, "worker", "shop:app", "--reload", "--url", url)
    worker = await processes.start("sh", "-c", 'cd "$0" && exec "$@"', project, *command)
    await until_logged("waiting for a file to change", 1)
    assert "SyntaxError" in worker.output()

    save(APP.format(words="Hello, "))
    await until_logged("Worker started", 1)
    first, second = [await client.start(forkflow.Call("greet")) for _ in range(2)]
    await first.send("name", "Ada")
    assert await first.result(30) == "Hello, Ada"

    save(APP.format(words="Good morning, "))
    await until_logged("Worker started", 2)
    await second.send("name", "Ada")
    assert await second.result(30) == "Good morning, Ada"

    children = psutil.Process(worker.pid).children()
    os.killpg(worker.pid, signal.SIGINT)
    assert await worker.wait() == 0
    assert worker.output().count("Worker stopped") >= 2 and "Traceback" not in worker.output()
    await until(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_without_watchfiles_it_says_what_to_install(processes, url, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['watchfiles'] = None")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    code, output = await processes.run("worker", "shop:app", "--reload", "--url", url, PYTHONPATH=path)
    assert code != 0 and "needs the package watchfiles" in output, output
