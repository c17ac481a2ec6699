"""The plugin in a user's own project, with pytest run as they would run it."""

import os
import re
import subprocess
import sys

import asyncpg
import pytest

from tests.support import ROOT

PLUGIN = ["-p", "forkflow_workers.testing.plugin"]
ASYNCIO = ["-p", "pytest_asyncio.plugin"]

APP = """
import forkflow

app = forkflow.App()

@app.workflow
async def trial() -> str:
    await forkflow.sleep(30 * 86400)
    return "over"
"""

TESTS = """
from datetime import UTC, datetime, timedelta

import forkflow
import pytest
from shop import trial

async def check(env):
    assert await env.client.count() == 0
    assert await env.now() < datetime.now(UTC) + timedelta(days=1)
    async with forkflow.connect() as own_client:
        await own_client.start(trial(), id="same")
    assert await env.client.handle("same").result(60) == "over"

{mark}
async def test_one(forkflow_env):
    await check(forkflow_env)

@pytest.mark.asyncio(loop_scope="module")
async def test_two(forkflow_env):
    await check(forkflow_env)
"""


@pytest.fixture
def run_pytest(tmp_path, server_url):
    def run_pytest(files, *arguments, **environment):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        ran = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-Werror", *PLUGIN, *arguments],
            cwd=tmp_path,
            env=os.environ
            | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "FORKFLOW_TEST_DATABASE_URL": server_url}
            | environment,
            capture_output=True,
            text=True,
        )
        return ran.stdout + ran.stderr

    return run_pytest


@pytest.mark.parametrize(
    ("mode", "mark", "arguments", "environment"),
    [
        ("strict", "@pytest.mark.asyncio", [], {"FORKFLOW_TEST_DATABASE_URL": ""}),
        ("auto", "", ["-p", "xdist.plugin", "-n2", "-oasyncio_default_fixture_loop_scope=session"], {}),
    ],
    ids=["strict, on a private server", "auto, under xdist"],
)
async def test_each_test_gets_a_database_of_its_own(run_pytest, empty_url, mode, mark, arguments, environment):
    ini = f"[pytest]\nforkflow_app = shop:app\nasyncio_mode = {mode}\nasyncio_default_fixture_loop_scope = function"
    files = {"pytest.ini": ini, "shop.py": APP, "test_shop.py": TESTS.format(mark=mark)}
    output = run_pytest(files, *ASYNCIO, *arguments, FORKFLOW_DATABASE_URL=empty_url, **environment)
    assert re.search(r"^2 passed in", output, re.MULTILINE), output

    configured = await asyncpg.connect(empty_url)
    assert await configured.fetchval("SELECT to_regnamespace('forkflow')") is None
    await configured.close()


def test_it_is_inert_until_a_fixture_is_used(run_pytest):
    test = """
import sys, threading

def test_nothing_is_loaded(request):
    assert request.config.pluginmanager.has_plugin("forkflow_workers.testing.plugin")
    assert not {"forkflow", "asyncpg", "anyio", "pydantic"} & sys.modules.keys()
    assert threading.active_count() == 1
"""
    output = run_pytest({"test_other.py": test})
    assert "1 passed" in output, output


# As far as it matters here, this is what 0.21 and 0.23 are: their fixtures take no loop_scope.
OLD_PYTEST_ASYNCIO = {
    "pytest_asyncio/__init__.py": "from pytest import fixture",
    "pytest_asyncio/plugin.py": "def pytest_addoption(parser):\n    parser.addini('asyncio_mode', '')",
}


@pytest.mark.parametrize("arguments", [ASYNCIO, []], ids=["old", "none"])
def test_without_a_recent_pytest_asyncio_only_forkflow_env_fails(run_pytest, tmp_path, arguments):
    tests = """
import pytest

@pytest.fixture
def forkflow_app(): ...

def test_unrelated(): ...

def test_workflow(forkflow_env): ...
"""
    (tmp_path / "pytest_asyncio").mkdir()
    output = run_pytest({"test_other.py": tests, **OLD_PYTEST_ASYNCIO}, *arguments)
    assert "1 passed, 1 error" in output and "needs pytest-asyncio 1.2 or later" in output, output


def test_a_mistake_in_the_setup_is_named_without_a_traceback(run_pytest):
    tests = """
import forkflow, pytest

@pytest.mark.asyncio
async def test_no_app(forkflow_env): ...

class TestEmptyApp:
    @pytest.fixture
    def forkflow_app(self):
        return forkflow.App()

    @pytest.mark.asyncio
    async def test_no_workflows(self, forkflow_env): ...

    def test_not_async(self, forkflow_env): ...
"""
    output = run_pytest({"test_setup.py": tests}, *ASYNCIO, "-oasyncio_default_fixture_loop_scope=function")
    for complaint in ("Say which app to run", "This app has no workflows", "needs an `async def` test", "3 errors"):
        assert complaint in output, output
    assert "plugin.py" not in output


def test_a_server_out_of_reach_is_named_without_its_password(run_pytest, tmp_path):
    url = f"postgresql://tester:hunter2@/postgres?host={tmp_path}"
    output = run_pytest({"test_url.py": "def test_url(forkflow_url): ..."}, FORKFLOW_TEST_DATABASE_URL=url)
    assert "Can't reach" in output and "hunter2" not in output, output


def test_the_manuals_examples_pass(run_pytest):
    page = (ROOT / "docs" / "testing.md").read_text()
    files = dict(re.findall(r"```(?:python|toml)\n# (\S+)\n(.*?)```", page, re.DOTALL))
    output = run_pytest(files, *ASYNCIO)
    assert re.search(
        rf"^{sum(text.count('async def test_') for text in files.values())} passed in", output, re.MULTILINE
    ), output
