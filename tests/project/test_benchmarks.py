"""The benchmarks run and check their outcomes. Nothing here judges a speed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import console
from benchmarks.__main__ import play
from benchmarks.rig.bench import Bench, Options
from benchmarks.rig.checks import CheckFailed
from benchmarks.rig.deployment import deployment
from benchmarks.rig.server import temporary_server
from benchmarks.rig.tables import Ratio, Table

TINY = ("--engines", "forkflow", "--scale", "0.001", "--repeats", "1", "--settings", "1")

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def benchmarks(tmp_path):
    """Runs the command as if the bench group weren't installed."""
    for name in ("dbos", "absurd_sdk", "absurdctl", "matplotlib", "psycopg", "sqlalchemy"):
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    path = os.pathsep.join([str(tmp_path), *sys.path])

    def run(*arguments):
        command = [sys.executable, "-m", "benchmarks", *arguments, "--out", tmp_path / "out"]
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("suite", "scenarios", "rows"),
    [
        ("core", "recover chart", ["Recover", "A fork, run to its end"]),
        ("latency", "idle single_forks", ["Median", "p99", "Fork"]),
        ("growth", "million", ["Seconds", "The client's peak memory, MB"]),
        ("wide", "transactions filters", ["Transactions", "`step_result`", "`skip_reason`"]),
        ("features", "triage streams agent_runs model_outage", ["Forking 100", "Read afterwards", "Triage"]),
        ("incident", "whole", ["Fork and finish", "During"]),
    ],
)
def test_a_suite_runs_for_forkflow_alone(benchmarks, tmp_path, suite, scenarios, rows):
    done = benchmarks(suite, "--only", *scenarios.split(), *TINY)
    assert done.returncode == 0, done.stderr
    tables = json.loads((tmp_path / "out" / f"{suite}.json").read_text())["tables"]
    markdown = (tmp_path / "out" / f"{suite}.md").read_text()
    for row in rows:
        assert any(row in table for table in tables.values())
        assert f"\n| {row} | " in markdown


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "isn't installed. Run `pip install --group bench`"),
        (("core", "--only", "million"), "there is no scenario 'million'. Choose from enqueue, run"),
    ],
)
def test_mistakes_are_explained(benchmarks, arguments, advice):
    done = benchmarks(*arguments)
    assert done.returncode == 2
    assert advice in done.stderr


@pytest.fixture
def bench(tmp_path):
    with temporary_server(statements=False) as server:
        yield Bench(Options(["forkflow"], scale=0.0003, repeats=1, settings=1, statements=False), server, tmp_path)


async def test_a_wrong_outcome_fails_its_scenario_and_spares_the_others(bench):
    async def unfinished(bench):
        bench.table("Figures").add("Before the check", "Value", 1)
        async with deployment(bench) as site:
            await site.seconds_since(0, count=3, steps_each=4)

    async def sound(bench):
        bench.table("Figures").add("Afterwards", "Value", 2)

    assert await play("mixed", {"unfinished": unfinished, "sound": sound}, bench) == ["unfinished"]
    report = json.loads((bench.folder / "mixed.json").read_text())
    assert list(report["tables"]["Figures"]) == ["Before the check", "Afterwards"]
    assert report["failures"] == {"unfinished": "workflows that succeeded: expected 3, found 0"}


async def test_a_page_or_command_that_fails_gets_no_figure(bench, monkeypatch):
    monkeypatch.setattr(console, "PAGES", {"Pages": ["/nowhere", "/workflow?id={fork}"]})
    monkeypatch.setattr(console, "COMMANDS", {"Commands": ["show nobody", "cancel {new_sleeper}"]})
    with pytest.raises(CheckFailed, match=r"`/nowhere`: HTTP Error 404.*\n`show nobody`: .*expected 0, found 3"):
        await console.commands_and_pages(bench)
    rows = {row: list(cells) for table in bench.tables.values() for row, cells in table.rows.items()}
    assert rows == {row: ["200 workflows", "400 workflows"] for row in ["`/workflow?id=FORK`", "`cancel SLEEPER`"]}


def test_a_table_gives_medians_spreads_and_the_ratio_to_the_better_peer():
    table = Table("Per second", [Ratio("Ratio", "Ours", ["Slow", "Fast"])])
    table.add("Run", "Ours", 9000, 1000, 3000)
    table.add("Run", "Slow", 2.5)
    table.add("Run", "Fast", 100)
    table.add("Fork", "Ours", 500)
    assert table.as_markdown().splitlines() == [
        "| Per second | Ours | Slow | Fast | Ratio |",
        "|---|---|---|---|---|",
        "| Run | 3,000 (1,000\N{EN DASH}9,000) | 2.5 | 100 | 30.0\N{MULTIPLICATION SIGN} |",
        "| Fork | 500 |  |  |  |",
    ]
