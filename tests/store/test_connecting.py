"""libpq's options, several hosts and passwords that rotate, on a server with a role for each way to log in."""

import asyncio
import os
import pwd
import socket
import struct
import sys
import threading
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import asyncpg
import psycopg
import pytest
import trustme
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

import forkflow
from forkflow.local import temporary_database
from forkflow.local.account import Account
from forkflow.store.dialer import Dialer
from forkflow.store.url import ServerHost, Url
from forkflow.store.url_options import NAMES
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import until, with_options

HBA = """
local all all peer
hostssl all by_certificate 127.0.0.1/32 cert
host all by_trust 127.0.0.1/32 trust
host all by_password 127.0.0.1/32 password
host all all 127.0.0.1/32 md5
"""
ROLES = """
CREATE ROLE by_certificate LOGIN; CREATE ROLE by_trust LOGIN; CREATE ROLE by_password LOGIN PASSWORD 'secret';
CREATE ROLE by_scram LOGIN PASSWORD 'secret'; CREATE ROLE rotating SUPERUSER LOGIN;
SET password_encryption = md5; CREATE ROLE by_md5 LOGIN PASSWORD 'secret'
"""


def revocation_of(authority, certificate):
    now, serial = datetime.now(UTC), x509.load_pem_x509_certificate(certificate.bytes()).serial_number
    entry = x509.RevokedCertificateBuilder(serial, now - timedelta(days=1)).build()
    issuer = x509.load_pem_x509_certificate(authority.cert_pem.bytes()).subject
    builder = x509.CertificateRevocationListBuilder(issuer, now - timedelta(days=1), now + timedelta(days=1))
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    return builder.add_revoked_certificate(entry).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@pytest.fixture(scope="module")
def server():
    with TemporaryDirectory(dir="/tmp") as name, socket.create_server(("127.0.0.1", 0)) as free:
        folder, port, authority = Path(name), free.getsockname()[1], trustme.CA()
        own = authority.issue_cert("db.test")
        authority.cert_pem.write_to_path(folder / "ca")
        trustme.CA().cert_pem.write_to_path(folder / "other-ca")
        own.private_key_and_cert_chain_pem.write_to_path(folder / "server")
        client = authority.issue_cert("client.test", common_name="by_certificate")
        client.private_key_and_cert_chain_pem.write_to_path(folder / "client")
        (folder / "revoked").write_bytes(revocation_of(authority, own.cert_chain_pems[0]))
        (folder / "server").chmod(0o600)
        (folder / "hba").write_text(HBA)
        for path in (folder, *folder.iterdir()):
            Account.for_data(folder / "none").take(path)
        free.close()
        files = {"ssl_cert_file": "server", "ssl_key_file": "server", "ssl_ca_file": "ca", "hba_file": "hba"}
        settings = {"listen_addresses": "127.0.0.1", "port": str(port), "ssl": "on", "fsync": "off"}
        with temporary_database(settings | {name: folder / file for name, file in files.items()}) as database:
            with psycopg.connect(database.url) as owner:
                owner.execute(ROLES)

            def url(role, host=f"127.0.0.1:{port}", **options):
                return with_options(f"postgresql://{role}:secret@{host}/postgres", **options)

            yield SimpleNamespace(url=url, owner_url=database.url, port=port, folder=folder)


@pytest.fixture(autouse=True)
def no_own_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)


async def ask(url, question="SELECT 'admitted'"):
    """The answer, or the error that a user would see."""
    try:
        connection = await Dialer(Url.parse(url)).connect({}, None)
    except forkflow.DatabaseError as error:
        assert "secret" not in str(error).replace("oauth_client_secret", "")
        return str(error)
    try:
        return await connection.fetchval(question)
    finally:
        await connection.close()


@asynccontextmanager
async def listener(reply=b""):
    """A host that reads whatever it is sent, and says only `reply`."""
    heard, writers = [], []

    async def serve(reader, writer):
        writers.append(writer)
        heard.append(await reader.read(2**16))
        writer.write(reply)
        heard.append(await reader.read())

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as started:
        try:
            yield SimpleNamespace(host=f"127.0.0.1:{started.sockets[0].getsockname()[1]}", heard=heard, writers=writers)
        finally:
            for writer in writers:
                writer.close()


def requests(*numbers):
    """A server's requests to authenticate: 3 for a plain password, 10 for SCRAM, and 0 to admit."""
    bodies = [struct.pack("!I", number) + (b"SCRAM-SHA-256\0\0" if number == 10 else b"") for number in numbers]
    return b"".join(struct.pack("!cI", b"R", len(body) + 4) + body for body in bodies)


def test_every_option_of_libpq_is_known():
    assert {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()} <= NAMES


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        ("a,b:6432,[::1]:7/db", [("a", "", 5432), ("b", "", 6432), ("::1", "", 7)]),
        ("%2Frun%2Fpg/db", [("/run/pg", "", 5432)]),
        ("a:1/db?host=b,c", [("b", "", 1), ("c", "", 1)]),
        ("/db?hostaddr=127.0.0.1,127.0.0.2&port=1,2", [("", "127.0.0.1", 1), ("", "127.0.0.2", 2)]),
        ("a,b/db?hostaddr=,127.0.0.2", [("a", "", 5432), ("b", "127.0.0.2", 5432)]),
    ],
)
def test_hosts_are_read_as_libpq_reads_them(url, hosts):
    assert list(Url.parse(f"postgresql://{url}").hosts) == [ServerHost(*host) for host in hosts]


def test_no_variable_leads_a_socket_to_another_server(monkeypatch):
    monkeypatch.setenv("PGHOSTADDR", "127.0.0.2")
    assert Url.parse("postgresql:///db?host=/run/pg").hosts == (ServerHost("/run/pg", "", 5432),)
    assert Url.parse("postgresql://a/db").hosts == (ServerHost("a", "127.0.0.2", 5432),)


def test_older_ways_to_ask_for_tls_are_heeded_and_weaken_nothing(monkeypatch):
    def mode(query):
        return Url.parse(f"postgresql://a/db?{query}").options["sslmode"]

    assert [mode(""), mode("ssl=true"), mode("requiressl=1")] == ["prefer", "require", "require"]
    assert mode("sslmode=verify-full&ssl=true") == "verify-full"
    monkeypatch.setenv("PGREQUIRESSL", "1")
    assert mode("") == "require"


@pytest.mark.parametrize(
    "options",
    [
        *("gssencmode=require", "gssdelegation=1", "replication=database", "min_protocol_version=3.2"),
        *("oauth_client_secret=secret", "scram_client_key=secret", "require_auth=md5,!password", "require_auth=ldap"),
        *("sslcertmode=yes", "sslsni=0&sslmode=verify-full", "channel_binding=require&sslmode=disable"),
        *("hostaddr=localhost", "hostaddr=127.0.0.1,127.0.0.1", "target_session_attrs=leader", "service=none"),
        *("sslcrldir=/no/such", "sslcrldir=/tmp", "keepalives_count=9999999", "sslmod=require"),
    ],
)
async def test_an_option_that_cannot_be_honoured_is_refused_by_name(server, options):
    assert options.partition("=")[0] in await ask(server.url("by_scram") + options)


@pytest.mark.parametrize("sslmode", ["disable", "prefer", "require"])
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_require_auth_admits_only_the_methods_that_it_names(server, run, sslmode):
    async def check():
        methods = {"by_trust": "none", "by_password": "password", "by_md5": "md5", "by_scram": "scram-sha-256"}
        for role, method in methods.items():
            for allowing in (method, f"gss,{method}", "!gss"):
                assert await ask(server.url(role, require_auth=allowing, sslmode=sslmode)) == "admitted"
            for refusing in ("gss", f"!{method}"):
                refusal = await ask(server.url(role, require_auth=refusing, sslmode=sslmode))
                assert f"is {method}, which require_auth doesn't allow" in refusal

    run(check())


@pytest.mark.parametrize(("numbers", "complaint"), [([3], "is password"), ([10, 0], "didn't finish")])
async def test_a_server_that_require_auth_refuses_gets_no_password(server, numbers, complaint):
    async with listener(requests(*numbers)) as host:
        assert complaint in await ask(server.url("me", host.host, require_auth="scram-sha-256", sslmode="disable"))
        await until(lambda: len(host.heard) == 2)
        assert b"secret" not in b"".join(host.heard)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_channel_binding_is_done_where_it_is_required(server, run):
    async def check():
        options = {"channel_binding": "require", "sslmode": "require"}
        assert await ask(server.url("by_scram", **options)) == "admitted"
        assert "password authentication failed" in await ask(server.url("by_scram", password="wrong", **options))
        for role in ("by_trust", "by_password", "by_md5"):
            assert "can't do channel_binding=require" in await ask(server.url(role, **options))
        async with listener(requests(10)) as plain:
            assert "over TLS" in await ask(server.url("me", plain.host, channel_binding="require", sslmode="allow"))

    run(check())


async def test_hostaddr_is_where_to_go_and_host_is_the_name_to_check(server):
    options = {"hostaddr": "127.0.0.1", "port": server.port, "sslrootcert": server.folder / "ca"}
    assert await ask(server.url("by_scram", "db.test", sslmode="verify-full", **options)) == "admitted"
    assert "not valid for 'b.test'" in await ask(server.url("by_scram", "b.test", sslmode="verify-full", **options))
    assert await ask(server.url("by_scram", "", **options)) == "admitted"
    assert "no name to check" in await ask(server.url("by_scram", "", sslmode="verify-full", **options))


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_tls_options_are_honoured(server, tmp_path, run):
    async def check():
        roots, version = server.folder / "ca", "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        assert await ask(server.url("by_scram", ssl_max_protocol_version="TLSv1.2"), version) == "TLSv1.2"
        assert await ask(server.url("by_scram", sslsni=0, sslkeylogfile=tmp_path / "keys"), version) == "TLSv1.3"
        assert "TRAFFIC_SECRET" in (tmp_path / "keys").read_text()
        assert "revoked" in await ask(server.url("by_scram", sslrootcert=roots, sslcrl=server.folder / "revoked"))
        assert "isn't trusted" in await ask(server.url("by_scram", sslrootcert=server.folder / "other-ca"))

        if await ask(server.url("by_scram"), "SHOW server_version_num") >= "170000":
            direct = {"sslmode": "require", "sslnegotiation": "direct", "channel_binding": "require"}
            assert await ask(server.url("by_scram", **direct)) == "admitted"
        assert "direct TLS requires" in await ask(server.url("by_scram", sslnegotiation="direct"))

        client = server.folder / "client"
        assert await ask(server.url("by_certificate", sslcert=client, sslcertmode="require")) == "admitted"
        assert "certificate" in await ask(server.url("by_certificate", sslcert=client, sslcertmode="disable"))
        assert "sslcertmode=require" in await ask(server.url("by_scram", sslcertmode="require"))

    run(check())


@pytest.mark.skipif(sys.platform != "linux", reason="needs SO_PEERCRED")
async def test_requirepeer_checks_who_runs_the_server(server):
    account = pwd.getpwuid(Account.for_data(server.folder / "none").uid).pw_name
    assert await ask(with_options(server.owner_url, requirepeer=account)) == "admitted"
    assert "as requirepeer asks" in await ask(with_options(server.owner_url, requirepeer="daemon"))


async def test_the_url_wins_over_its_service_and_that_over_variables(server, monkeypatch, tmp_path):
    service = f"[shop]\nhost=127.0.0.1\nport={server.port}\nuser=by_md5\napplication_name=service\n"
    (tmp_path / ".pg_service.conf").write_text(service)
    (tmp_path / ".pgpass").touch(0o600)
    (tmp_path / ".pgpass").write_text(f"127.0.0.1:{server.port}:postgres:by_md5:secret\n")
    monkeypatch.setenv("PGAPPNAME", "variable")
    monkeypatch.setenv("PGOPTIONS", "-c work_mem=7MB")
    url = "postgresql:///postgres?service=shop"
    assert await ask(f"{url}&application_name=url", "SHOW application_name") == "url"
    assert (await ask(url, "SHOW application_name"), await ask(url, "SHOW work_mem")) == ("service", "7MB")
    monkeypatch.setenv("PGREQUIREAUTH", "scram-sha-256")
    assert "require_auth doesn't allow" in await ask(url)
    monkeypatch.setenv("PGGSSENCMODE", "require")
    assert (await ask(url)).startswith("PGGSSENCMODE has a value for gssencmode")


async def test_a_libpq_driver_gets_the_same_connection(server):
    dialer = Dialer(Url.parse(server.url("by_scram", password="old", search_path="a, b")), lambda: "secret")
    with psycopg.connect(**await dialer.libpq_options()) as connection:
        assert connection.execute("SELECT user, current_setting('search_path')").fetchone() == ("by_scram", "a, b")


async def test_a_silent_host_is_passed_over_and_then_tried_last(server):
    async with listener() as silent:
        url = server.url("by_trust", f"{silent.host},127.0.0.1:{server.port}", connect_timeout=3, sslmode="disable")
        dialer = Dialer(Url.parse(url))
        for _ in range(3):
            await (await dialer.connect({}, None)).close()
        assert len(silent.writers) == 1


async def test_the_error_says_what_was_wrong_with_each_host(server):
    async with listener(b"E") as broken:
        hosts = f"{broken.host},127.0.0.1:{server.port}"
        refusal = await ask(server.url("by_trust", hosts, target_session_attrs="standby"))
        assert f"({broken.host}); it isn't standby, as target_session_attrs asks (127.0.0.1:{server.port})" in refusal
        assert await ask(server.url("by_trust", hosts, target_session_attrs="prefer-standby")) == "admitted"


@pytest.fixture
async def rotate(server):
    owner = await asyncpg.connect(server.owner_url)

    async def rotate(password):
        await owner.execute(f"ALTER ROLE rotating PASSWORD '{password}'")
        await owner.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'rotating'")

    await rotate("first")
    yield rotate
    await owner.close()


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_client_and_a_worker_follow_a_password_that_rotates(server, rotate, is_async):
    vault, threads, billing = ["first"], set(), Billing()

    def fetch():
        threads.add(threading.current_thread())
        return vault[-1]

    async def fetch_async():
        return fetch()

    url, password = server.url("rotating"), fetch_async if is_async else fetch
    async with forkflow.connect(url, password=password) as client, Worker(billing.app, url, password=password):
        await (await client.start(billing.bill("c1"))).result()
        await rotate("second")
        starting = asyncio.create_task(client.start(billing.bill("c2")))
        threads.clear()
        await until(lambda: threads)  # the vault lags behind the server
        vault.append("second")
        assert await (await starting).result() == "c2 paid 20"
    # An async function stays on its own loop, even for the lease's thread, and a plain one never blocks that loop.
    assert threads == {threading.current_thread()} if is_async else threading.current_thread() not in threads


async def test_a_password_function_that_fails_is_named_without_its_message(server):
    def fail():
        raise KeyError("secret")

    for password, complaint in [(fail, "failed with KeyError. It is"), (lambda: b"", "must return str, not bytes")]:
        with pytest.raises(forkflow.DatabaseError, match=complaint):
            await forkflow.migrate(server.url("rotating"), password=password)
    with pytest.raises(forkflow.InvalidArgument, match="password takes text"):
        await forkflow.connect(server.url("rotating"), password=7)


async def test_the_command_line_takes_the_function_that_a_variable_names(server, rotate, tmp_path):
    (tmp_path / "vault.py").write_text("async def password():\n    return 'first'\n")

    async def migrate(function):
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("forkflow"), "migrate", "--schema", "by_command"),
            *("--url", server.url("rotating").replace(":secret", "")),
            env=os.environ | {"FORKFLOW_PASSWORD_FUNCTION": function},
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        return " ".join((await process.communicate())[0].decode().split())

    assert "Applied migration" in await migrate("vault:password")
    assert "has no attribute 'pasword'" in await migrate("vault:pasword")
