"""Fails the run's database over to a standby, which then answers at the same address."""

import asyncio
import pwd
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlsplit

from forkflow.local import LocalDatabase
from forkflow.local.account import Account
from forkflow.local.binaries import find_binaries
from forkflow.local.database import HOME_MODE
from tests.chaos.rig import Observer
from tests.support import until


async def fail_over(stage, meanwhile, *, is_synchronous=True):
    """The standby is cut off first, so the primary dies with commits that only it has. `meanwhile` comes between."""
    primary, observer = stage.rig.database, stage.observer
    data = primary.status().data
    account = Account.for_data(data)
    role = pwd.getpwuid(account.uid).pw_name  # peer authentication knows the standby by its account
    if not await observer.fetch("SELECT FROM pg_roles WHERE rolname = $1", role):
        await observer.fetch(f'CREATE ROLE "{role}" LOGIN REPLICATION')
    host = parse_qs(urlsplit(stage.rig.url).query)["host"][0]
    with TemporaryDirectory(prefix="forkflow-standby-") as home:
        Path(home).chmod(HOME_MODE)
        standby = LocalDatabase(home, settings=stage.rig.settings | {"primary_conninfo": f"host={host} user={role}"})
        try:
            await asyncio.to_thread(_copy, primary, stage.rig.url, account, standby.status().data)
            await asyncio.to_thread(standby.start)
            if is_synchronous:
                await observer.fetch("ALTER SYSTEM SET synchronous_standby_names = '*'")
                await observer.fetch("SELECT pg_reload_conf()")
            await _until_caught_up(observer, "sync" if is_synchronous else "async")
            await stage.until_one_more_succeeds()
            await asyncio.to_thread(standby.stop, crash=True)
            await meanwhile()
            await asyncio.to_thread(primary.stop, crash=True)

            with closing(Observer(await asyncio.to_thread(standby.start))) as on_standby:
                assert await on_standby.value("SELECT pg_promote()"), "The standby wasn't promoted"
            await asyncio.to_thread(standby.stop)
            shutil.rmtree(data)
            standby.status().data.rename(data)
            await asyncio.to_thread(primary.start)
        finally:
            standby.stop(crash=True)
            shutil.rmtree(standby._postmaster.sockets, ignore_errors=True)


def _copy(primary, url, account, data):
    program = find_binaries(account, primary.status().major_version) / "pg_basebackup"
    subprocess.run([program, "--dbname", url, "--pgdata", data, "--checkpoint=fast", "--no-sync"], check=True)
    (data / "standby.signal").touch()
    for path in (data, *data.rglob("*")):
        account.take(path)


async def _until_caught_up(observer, state):
    """With all that was committed before commits began to wait for it."""
    standbys = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = $1"
    await until(lambda: observer.value(standbys, state), 120)
    position = await observer.value("SELECT pg_current_wal_flush_lsn()")
    await until(lambda: observer.value(f"{standbys} AND flush_lsn >= $2", state, position), 120)
