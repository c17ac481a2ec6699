"""URLs, TLS, passwords and grants, on a server that asks for all of them."""

import asyncio
import logging
import re
import socket
import subprocess
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from uuid import uuid4

import asyncpg
import pytest
import uvloop

import forkflow
from forkflow import Call
from forkflow.local import temporary_database
from forkflow.local.account import Account
from forkflow.store.server import Server
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import program, until, with_options
from tests.tour import take_tour

PASSWORD = "hunter2"
GRANTS = (
    "USAGE ON SCHEMA {schema}",
    "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema}",
    "USAGE ON ALL SEQUENCES IN SCHEMA {schema}",
)


def make_certificate(folder, name):
    options = "-x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=tests"
    files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"]
    command = [program("openssl"), "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files]
    subprocess.run(command, check=True, capture_output=True)
    return folder / f"{name}.crt"


@pytest.fixture(scope="module")
def server():
    with TemporaryDirectory(dir="/tmp") as name, socket.create_server(("127.0.0.1", 0)) as free:
        folder, port = Path(name), free.getsockname()[1]
        certificate, stranger = make_certificate(folder, "server"), make_certificate(folder, "stranger")
        (folder / "hba").write_text("local all all peer\nhostssl all all 127.0.0.1/32 scram-sha-256\n")
        for path in (folder, *folder.iterdir()):
            Account.for_data(folder / "none").take(path)
        free.close()
        files = {"ssl_cert_file": certificate, "ssl_key_file": folder / "server.key", "hba_file": folder / "hba"}
        with temporary_database({"listen_addresses": "127.0.0.1", "port": str(port), "ssl": "on", **files}) as database:
            yield SimpleNamespace(owner_url=database.url, port=port, certificate=certificate, stranger=stranger)


@pytest.fixture
async def role(server):
    """A new role with a password, and a migrated schema of the same name on which it has no rights yet."""
    name, owner = f"role_{uuid4().hex}", await asyncpg.connect(server.owner_url)
    await forkflow.migrate(server.owner_url, schema=name)
    await owner.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; REVOKE TEMP ON DATABASE postgres FROM PUBLIC")

    async def grant(*rights):
        for right in rights:
            await owner.execute(f"GRANT {right.format(schema=name)} TO {name}")

    url = f"postgresql://{name}:{PASSWORD}@127.0.0.1:{server.port}/postgres"
    yield SimpleNamespace(name=name, url=url, grant=grant, owner=owner)
    await owner.close()


async def refusal(url, schema="forkflow"):
    """Everything that a user would see of the error."""
    with pytest.raises(forkflow.DatabaseError) as caught:
        async with forkflow.connect(url, schema=schema) as client:
            await client.start(Call("flow"))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


async def test_every_feature_works_with_three_grants_over_verified_tls(server, role):
    await role.grant(*GRANTS)
    await take_tour(with_options(role.url, sslmode="verify-full", sslrootcert=server.certificate), schema=role.name)


@pytest.mark.parametrize("missing", GRANTS)
async def test_each_grant_is_needed(role, missing):
    await role.grant(*(grant for grant in GRANTS if grant != missing))
    assert "permission denied" in await refusal(role.url, role.name)


async def test_a_role_that_may_not_create_the_schema_is_told_to_migrate(role):
    assert "forkflow migrate" in await refusal(role.url, "not_there")


async def test_a_reader_needs_only_select(server, role):
    billing = Billing()
    owner = {"url": server.owner_url, "schema": role.name}
    async with forkflow.connect(**owner) as client, Worker(billing.app, **owner):
        await (await client.start(billing.bill("c1"), id="a")).result()
    await role.grant(GRANTS[0], "SELECT ON ALL TABLES IN SCHEMA {schema}")
    async with forkflow.connect(role.url, schema=role.name) as reader:
        assert (await reader.handle("a").result(), len(await reader.steps("a"))) == ("c1 paid 20", 4)
        assert await reader.failures() == []


async def test_two_schemas_in_one_database_share_no_id_queue_schedule_or_message(url, client):
    await client.start(Call("order", item="a third"), id="tea")
    await asyncio.gather(take_tour(url, schema="Shop-1"), take_tour(url, schema="shop-1"))
    assert (await client.get("tea")).status == "PENDING"
    assert await client.schedules() == []
    with pytest.raises(forkflow.InvalidArgument, match="schema"):
        await forkflow.connect(url, schema='x"; DROP TABLE y')


async def test_tls_is_verified_as_the_url_asks(server, role, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    await role.grant(*GRANTS)
    by_name = role.url.replace("127.0.0.1", "localhost")
    for url, options, complaint in [
        (role.url, {"sslmode": "verify-full", "sslrootcert": server.stranger}, "certificate .* isn't trusted"),
        (role.url, {"sslmode": "verify-full", "sslrootcert": "system"}, "certificate .* isn't trusted"),
        (by_name, {"sslmode": "verify-full", "sslrootcert": server.certificate}, "not valid for 'localhost'"),
        (role.url, {"sslmode": "verify-full"}, "root certificate file .* does not exist"),
        (role.url, {"sslmode": "verify-full", "sslrootcert": "/no/such.crt"}, "/no/such.crt, and that file can't"),
        (role.url, {"sslmode": "verify"}, "unknown sslmode"),
        (role.url, {"sslmode": "disable"}, "no encryption"),
    ]:
        assert re.search(complaint, await refusal(with_options(url, **options), role.name))

    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    for url, options in [
        (role.url, {"sslmode": "require"}),
        (by_name, {"sslmode": "verify-ca", "sslrootcert": server.certificate}),
        (role.url, {"sslmode": "verify-full", "sslrootcert": "system"}),
    ]:
        assert await forkflow.migrate(with_options(url, **options), schema=role.name) == []


async def test_libpqs_options_are_understood(role):
    await role.grant(*GRANTS)
    options = {"keepalives_idle": 30, "gssencmode": "disable", "connect_timeout": 20, "application_name": "a shop"}
    async with forkflow.connect(with_options(role.url, **options), schema=role.name):
        names = "SELECT array_agg(DISTINCT application_name) FROM pg_stat_activity WHERE usename = $1"
        assert await role.owner.fetchval(names, role.name) == ["a shop"]


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_both_ends_of_a_connection_check_that_the_other_is_alive(server, role, run):
    async def check():
        found = await Server.find(with_options(role.url, keepalives_count=7), role.name)
        connection = await found.connect(for_user=True)
        ours = connection._transport.get_extra_info("socket")
        assert ours.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 10
        assert ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT) == 7
        assert await connection.fetchval("SHOW tcp_keepalives_idle") == "30"
        await connection.close()

    run(check())


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("", "FORKFLOW_DATABASE_URL is empty"),
        ("mysql://user:hunter2@127.0.0.1/db", "must start with postgresql://"),
        ("postgresql+asyncpg://user:hunter2@127.0.0.1/db", "no +driver"),
        ("host=127.0.0.1 password=hunter2", "must start with postgresql://"),
        ("postgresql://user:hunter2@127.0.0.1:port/db", "isn't valid"),
        ("postgresql://user:hunter2@127.0.0.1:1,/db", "isn't valid"),
        ("postgresql://user:hunter2@127.0.0.1:{port}/db?connect_timeout=soon", "a whole number for connect_timeout"),
        ("postgresql://user:hunter2/x@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://user:hunter2#x@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://user:hunter2?x@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://user:x@hunter2@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://user:hunter2@127.0.0.1:{port}/db", "password authentication failed"),
        ("postgresql://127.0.0.1:{port}/db?user=me&password=hunter2@hunter2", "password authentication failed"),
    ],
)
async def test_a_wrong_url_is_an_error_without_its_password(server, monkeypatch, tmp_path, url, complaint):
    monkeypatch.setenv("FORKFLOW_DATABASE_URL", url.format(port=server.port))
    assert complaint in await refusal(None)
    assert not (tmp_path / "forkflow-home").exists()


async def test_a_password_is_in_no_log_or_repr_also_when_it_stops_working(role, caplog):
    caplog.set_level(logging.DEBUG)
    await role.grant(*GRANTS)
    billing, connecting = Billing(), forkflow.connect(role.url, schema=role.name)
    async with connecting as client, Worker(billing.app, role.url, schema=role.name) as worker:
        await role.owner.execute(f"ALTER ROLE {role.name} PASSWORD 'rotated'")
        await role.owner.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1", role.name)
        await until(lambda: "password authentication failed" in caplog.text)
        await role.owner.execute(f"ALTER ROLE {role.name} PASSWORD '{PASSWORD}'")
        handle = await client.start(billing.bill("c1"))
        await handle.result()
        shown = [connecting, client, worker, handle, client._database.server, await client.database()]
        assert PASSWORD not in f"{shown} {await client.workers()} {caplog.text}"
