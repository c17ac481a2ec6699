"""PgBouncer in transaction mode, in front of the test's own server."""

import asyncio
import os
import pwd
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, unquote, urlsplit

import asyncpg

from forkflow.local.account import Account
from forkflow.local.sockets import Address
from tests.support import program

PORT = "6432"  # only names the socket


@contextmanager
def pgbouncer_to(server_url):
    """Yield a URL that reaches every database of the server. Clients get another backend for each transaction."""
    executable = program("pgbouncer")
    with TemporaryDirectory(prefix="forkflow-pgbouncer-", dir="/tmp") as name:
        folder = Path(name)
        account = Account.for_data(folder / "none")  # PgBouncer refuses root, too
        account.take(folder)
        target = " ".join(f"{key}='{value}'" for key, value in _target(server_url, account).items() if value)
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = {target}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = {PORT}\nauth_type = any\n"
            "pool_mode = transaction\nserver_round_robin = 1\nmax_client_conn = 500\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        shutil.chown(folder / "pgbouncer.ini", account.uid)
        address, log = Address(name, PORT), folder / "log"
        with log.open("w") as output:
            process = subprocess.Popen([executable, folder / "pgbouncer.ini"], stderr=output, user=account.uid)
        try:
            while not address.answers():
                assert process.poll() is None, log.read_text()
                time.sleep(0.01)
            yield address.url
        finally:
            process.kill()
            process.wait()


def _target(server_url, account):
    parts = urlsplit(server_url)
    given = {"host": parts.hostname, "port": parts.port} | dict(parse_qsl(parts.query))
    user = unquote(parts.username)
    if given["host"].startswith("/") and account.uid != os.geteuid():  # the socket admits a role by its account
        user = pwd.getpwuid(account.uid).pw_name
        asyncio.run(_create_superuser(server_url, user))
    return {"host": given["host"], "port": given["port"], "user": user, "password": unquote(parts.password or "")}


async def _create_superuser(server_url, name):
    connection = await asyncpg.connect(server_url)
    with suppress(asyncpg.DuplicateObjectError):
        await connection.execute(f'CREATE ROLE "{name}" SUPERUSER LOGIN')
    await connection.close()
