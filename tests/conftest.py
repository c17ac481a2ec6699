"""Each test gets a database of its own, cloned from a migrated one, and never touches any other.

The server is a private one unless FORKFLOW_TEST_DATABASE_URL names another, for a role that may create databases.
With FORKFLOW_TEST_PGBOUNCER=1, `url` and `empty_url` lead through PgBouncer. `direct_url` and `sql` never do.
"""

import os
import signal

import asyncpg
import pytest
from hypothesis import HealthCheck, settings

import forkflow
from forkflow.local import LocalDatabase
from forkflow_workers.testing.databases import migrated_template, new_database, server_for_tests, with_database
from tests.pgbouncer import pgbouncer_to
from tests.support import Clock, Processes

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_configured_database(monkeypatch, tmp_path):
    monkeypatch.delenv("FORKFLOW_DATABASE_URL", raising=False)
    monkeypatch.delenv("FORKFLOW_KEYS", raising=False)
    monkeypatch.setenv("FORKFLOW_HOME", str(tmp_path / "forkflow-home"))
    yield
    LocalDatabase(tmp_path / "forkflow-home").stop(crash=True)  # it would outlive the command that started it


@pytest.fixture(scope="session")
def server_url():
    with server_for_tests() as url:
        yield url


@pytest.fixture(scope="session")
def template(server_url):
    with migrated_template(server_url) as name:
        yield name


@pytest.fixture(scope="session")
def pooler_url(server_url):
    with pgbouncer_to(server_url) as url:
        yield url


@pytest.fixture(scope="session")
def front_url(request):
    return request.getfixturevalue("pooler_url" if os.environ.get("FORKFLOW_TEST_PGBOUNCER") else "server_url")


@pytest.fixture
def database_name(server_url, template):
    with new_database(server_url, template) as name:
        yield name


@pytest.fixture
def url(request, server_url, front_url, database_name):
    # Behind a pooler, each of a property test's hundreds of examples would wait for a poll.
    return with_database(server_url if request.node.get_closest_marker("hypothesis") else front_url, database_name)


@pytest.fixture
def direct_url(server_url, database_name):
    return with_database(server_url, database_name)


@pytest.fixture
def empty_url(server_url, front_url):
    with new_database(server_url) as name:
        yield with_database(front_url, name)


@pytest.fixture
def pooled_url(pooler_url, database_name):
    return with_database(pooler_url, database_name)


@pytest.fixture
async def client(url):
    async with forkflow.connect(url) as client:
        yield client


@pytest.fixture
async def sql(direct_url):
    connection = await asyncpg.connect(direct_url)
    yield connection
    connection.terminate()


@pytest.fixture
def app():
    return forkflow.App(version="v1")


@pytest.fixture
async def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    await started.end_all()


@pytest.fixture
def clock(sql):
    return Clock(sql)
