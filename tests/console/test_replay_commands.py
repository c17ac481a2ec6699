"""`forkflow export` and `forkflow replay`, as a CI job would run them."""

import json
import subprocess

import forkflow
from forkflow_workers import Worker
from tests.support import FORKFLOW

APP = """
import forkflow

app = forkflow.App()

@app.step
async def greet(name: str) -> str:
    raise SystemExit("a step ran")

@app.workflow
async def welcome(name: str) -> str:
    print("noise from the workflow")
    return await greet({argument})
"""


async def test_histories_are_exported_and_replayed_with_no_database(client, url, tmp_path, monkeypatch):
    def run(*arguments):
        ran = subprocess.run([*FORKFLOW, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in ran.stderr
        return ran.returncode, ran.stdout or ran.stderr

    app = forkflow.App()

    @app.step
    async def greet(name: str) -> str:
        return name

    @app.workflow
    async def welcome(name: str) -> str:
        return await greet(name)

    async with Worker(app, url):
        for id in ("old", "w\x1b[2J", "other"):
            await (await client.start(welcome("ada"), id=id, attributes={"wanted": id != "other"})).result()
    (tmp_path / "same.py").write_text(APP.format(argument="name"))
    (tmp_path / "changed.py").write_text(APP.format(argument="name.upper()"))

    code, output = run("export", "out", "--workflow", "welcom", "--url", url)
    assert (code, "Did you mean 'welcome'?" in output) == (3, True)
    assert run("export", "out", "--attribute", "wanted=true", "-n", "1", "--url", url) == (
        0,
        "Exported 1 history to out\n",
    )

    monkeypatch.setenv("FORKFLOW_DATABASE_URL", "not a database")
    assert run("replay", "same:app", "out") == (0, "Histories that fit: 1 of 1.\n")
    code, output = run("replay", "changed:app", "out")
    assert (code, "ReplayMismatch in welcome, step greet" in output, "\x1b" in output) == (5, True, False)
    code, output = run("replay", "changed:app", "out", "--json")
    assert (code, json.loads(output)["problems"][0]["sample_ids"]) == (5, ["w\x1b[2J"])
    (tmp_path / "out").write_text("")
    code, output = run("replay", "same:app", "out")
    assert (code, "out is empty" in output) == (1, True)
