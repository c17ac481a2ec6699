"""The pytest plugin. Every run of pytest loads it, whatever its version, so each fixture imports what it needs."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from forkflow import App
    from forkflow_workers.testing.environment import Environment

_ON_LOOPS = "forkflow_workers.testing.loops"
_LOOP_SCOPE = "asyncio_default_test_loop_scope"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("forkflow_app", "The app that the fixture forkflow_env runs, as module:app.")


def pytest_configure(config: pytest.Config) -> None:
    if _has_pytest_asyncio(config):
        config.pluginmanager.import_plugin(_ON_LOOPS)


def _has_pytest_asyncio(config: pytest.Config) -> bool:
    """Whether it is active, and new enough to say which loop a test runs on. Older ones can't load our fixtures."""
    if sys.modules.get("pytest_asyncio.plugin") not in config.pluginmanager.get_plugins():
        return False
    try:
        config.getini(_LOOP_SCOPE)
    except ValueError:
        return False
    return True


@pytest.fixture
def forkflow_env(request: pytest.FixtureRequest, forkflow_url: str, forkflow_app: App | None) -> Environment:
    """A client, a worker of `forkflow_app` and a clock that skips waits, on a database of the test's own."""
    if not request.config.pluginmanager.has_plugin(_ON_LOOPS):
        pytest.fail(
            "forkflow_env needs pytest-asyncio 1.2 or later. Install Forkflow's extra `testing`.", pytrace=False
        )
    if (marker := request.node.get_closest_marker("asyncio")) is None:
        pytest.fail("forkflow_env needs an `async def` test, in strict mode with @pytest.mark.asyncio.", pytrace=False)
    # The worker must run on the test's own loop, whatever loop other fixtures are set to use.
    loop_scope = marker.kwargs.get("loop_scope") or request.config.getini(_LOOP_SCOPE)
    with _without_traceback():
        environment: Environment = request.getfixturevalue(f"_forkflow_env_on_{loop_scope}_loop")
    return environment


@pytest.fixture
def forkflow_app(pytestconfig: pytest.Config) -> App | None:
    """The app that the setting `forkflow_app` names. Override it to give another, or None for no worker."""
    from forkflow_workers.processes.loading import load_app

    if not (target := pytestconfig.getini("forkflow_app")):
        pytest.fail(
            'Say which app to run: set forkflow_app = "module:app" in pytest\'s configuration, '
            "or define a fixture forkflow_app that returns it.",
            pytrace=False,
        )
    with _without_traceback():
        return load_app(target)


@pytest.fixture
def forkflow_url(_forkflow_template: tuple[str, str], monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    """The URL of a new, migrated database. FORKFLOW_DATABASE_URL points there during the test."""
    from forkflow.store.server import URL_VARIABLE
    from forkflow_workers.testing.databases import new_database, with_database

    server_url, template = _forkflow_template
    with _without_traceback(), new_database(server_url, template) as name:
        monkeypatch.setenv(URL_VARIABLE, url := with_database(server_url, name))
        yield url


@pytest.fixture(scope="session")
def _forkflow_template() -> Iterator[tuple[str, str]]:
    from forkflow_workers.testing.databases import migrated_template, server_for_tests

    with _without_traceback(), server_for_tests() as server_url, migrated_template(server_url) as template:
        yield server_url, template


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Its frames would also show the server's URL, password and all."""
    from forkflow import ForkflowError

    try:
        yield
    except ForkflowError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
