"""Writes the dump, the histories and the expected reports. It needs Forkflow as of commit a1dae50, and pg_dump.

Copy tests/migration into a checkout of that commit, and run there: python -m tests.migration.format1.make
"""

import asyncio
import os
import re
import socket
import subprocess
import sys
import warnings
from contextlib import asynccontextmanager
from datetime import timedelta
from decimal import Decimal

import asyncpg

import forkflow
from forkflow_workers import Worker
from forkflow_workers.testing.databases import new_database, server_for_tests, with_database
from tests.migration.format1 import DUMP, EXPECTED, HISTORIES
from tests.migration.format1 import app as flows
from tests.migration.format1.app import SLEEP, Fault, app, batch, bill, provider
from tests.migration.format1.finishing import DUMPED_AT, finish
from tests.migration.format1.reading import dump_tables, read_api, read_bookings, read_views
from tests.support import ROOT, Clock, ended, until, until_status

BEGAN_AT = DUMPED_AT - timedelta(hours=3)
LONG_ID = "long-" + "é123456789" * 25

PREAMBLE = """\
-- Format 1, as written by make.py. Run it as one transaction.
SET LOCAL check_function_bodies = false;
SET LOCAL standard_conforming_strings = on;
"""

# Leases go by the real time, and name the host.
SCRUB = f"""
    UPDATE forkflow.worker SET process = 'host:1', live_until = NULL,
        started_at = '{BEGAN_AT}', steady_since = '{BEGAN_AT}', expires_at = '{BEGAN_AT}';
    UPDATE forkflow.recovery SET next_check_at = '{BEGAN_AT}';
    UPDATE forkflow.migration SET applied_at = '{BEGAN_AT}';
    CREATE OR REPLACE FUNCTION forkflow.clock() RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE RETURN now();
"""


class Operator:
    """Each method waits for the status that it is given, so a scenario that goes another way stops the script."""

    def __init__(self, client):
        self.client = client

    async def start(self, id, call, status, **options):
        await self.client.start(call, id=id, **options)
        return await self.reaches(id, status)

    async def bill(self, id, status, *faults, **options):
        provider.faults["charge", id] = list(faults)
        return await self.start(id, bill(id), status, **options)

    async def fork(self, id, status, **options):
        return await self.reaches((await self.client.fork(id, by="operator", **options)).id, status)

    async def reaches(self, id, status):
        await until_status(self.client, id, status)
        return id

    async def sleeps(self, id):
        """WAITING alone could be an earlier, shorter wait."""

        async def is_asleep():
            return (await self.client.get(id)).wake_at == flows.WAKE_AT

        await until(is_asleep)


def has_requested(step, subject):
    return until(lambda: any(each[:2] == (step, subject) for each in provider.log))


async def make_states(do, clock):
    await do.start("timed-out", flows.await_approval("timed-out"), "WAITING", timeout=3600)
    await clock.skip(hours=2)
    await do.reaches("timed-out", "ERROR")

    await do.bill("succeeded", "SUCCESS", priority=3, attributes={"region": "eu", "cents": Decimal("1.50")})
    await do.bill("delayed", "PENDING", delay=timedelta(days=10), dedupe="delayed")
    await do.start("sleeping", flows.trial("sleeping"), "WAITING", timeout=timedelta(days=365))
    await do.bill("failed", "ERROR", Fault.REFUSE)
    await do.bill("zażółć-顧客-🐢", "ERROR", Fault.REFUSE)
    provider.faults["charge", "long"] = [Fault.REFUSE]
    await do.start(LONG_ID, bill("long"), "ERROR")
    for step in ("fetch", "pay_out"):
        provider.faults[step, f"back-off-{step}"] = [Fault.REFUSE]
        await do.start(f"back-off-{step}", flows.pay(f"back-off-{step}"), "WAITING")

    await do.bill("cancelled-in-once", "RUNNING", Fault.HANG)
    await has_requested("charge", "cancelled-in-once")
    await do.client.cancel("cancelled-in-once")
    await do.bill("unknown-took-effect", "ERROR", Fault.LOSE_REPLY)
    await do.bill("unknown-no-effect", "ERROR", Fault.LOSE_REQUEST)

    provider.is_patch_deployed = False
    await do.start("before-patch", flows.offer("before-patch"), "WAITING")
    provider.is_patch_deployed = True
    await do.start("after-patch", flows.offer("after-patch"), "WAITING")

    await do.start("values", flows.values(flows.PLAIN, flows.ACCOUNT), "SUCCESS")
    await do.client.start(flows.values_asleep(flows.PLAIN, flows.ACCOUNT), id="values-asleep")
    await do.client.send("values-asleep", "account", flows.ACCOUNT)
    await do.sleeps("values-asleep")
    await do.client.start(flows.timers("timers"), id="timers")
    await do.sleeps("timers")
    await do.start("parallel", flows.parallel("parallel"), "WAITING")

    for handle in await do.client.schedule("report").backfill(BEGAN_AT - timedelta(days=1), BEGAN_AT):
        await ended(handle)
    await do.bill("limited-done", "SUCCESS", queue="limited", key="tenant")
    await do.client.queue("limited").update(concurrency=3)
    await do.client.queue("limited").pause()
    await do.bill("limited-pending", "PENDING", queue="limited", key="tenant")


async def make_messages(do):
    for id in ("order-done", "order-waiting"):
        await do.start(id, flows.order(id), "WAITING")
    await do.start("sender-done", flows.remind("order-waiting", "first"), "SUCCESS")
    await do.client.send("order-waiting", "note", "second", key="second")
    await do.start("sender-asleep", flows.remind("order-done", "one", then_sleep=True), "WAITING")
    for topic, value in [("note", "two"), ("note", "three"), ("approval", "sales")]:
        await do.client.send("order-done", topic, value)
    await do.reaches("order-done", "SUCCESS")
    await do.start("message-in-flight", flows.await_approval("message-in-flight"), "WAITING")


async def make_children(do):
    await do.start("family-done", flows.family("family-done"), "SUCCESS")
    await do.start("family-anew", flows.family("family-anew", sleeps=True), "WAITING")
    await until(lambda: do.client.count(forkflow.Filter(workflow="guardian", status="SUCCESS", parent="family-anew")))
    await do.sleeps("family-anew/spawned")
    await do.client.cancel("family-anew")
    await do.fork("family-anew", "WAITING", from_step="prepare")
    provider.faults["charge", "failed-child"] = [Fault.REFUSE]
    await do.start("failed-by-child", flows.guardian("failed-child"), "ERROR")
    await do.client.start(flows.forgiving("handled-child"), id="handled-child")
    await do.sleeps("handled-child")
    await do.start("late-parent", flows.late_parent("late-child"), "WAITING")


async def make_forks(do):
    await do.bill("forked-twice", "ERROR", Fault.REFUSE, Fault.REFUSE)
    await do.fork(await do.fork("forked-twice", "ERROR", reason="first try"), "SUCCESS")
    await do.fork("failed", "CANCELLED", branch=True)

    await do.bill("settled-with-result", "ERROR", Fault.LOSE_REPLY)
    await do.fork("settled-with-result", "SUCCESS", results={"charge": "supplied"})
    await do.bill("settled-with-rerun", "ERROR", Fault.LOSE_REQUEST)
    await do.fork("settled-with-rerun", "SUCCESS", rerun=["charge"])

    await do.bill("repeat-failed", "SUCCESS")
    provider.faults["charge", "repeat-failed"] = [Fault.REFUSE]
    await do.fork("repeat-failed", "ERROR", from_step="prepare", rerun=["charge"])

    provider.faults["charge", "second-call"] = [Fault.REFUSE]
    await do.start("second-call", batch("second-call", ["second-call"]), "SUCCESS")

    # Each source charges the first list and succeeds. Its fork, cut before that, follows the second.
    provider.faults["charge", "e1"] = [Fault.REFUSE]
    for id, before, after in [
        ("cut-asleep-before", ["b1"], [SLEEP, "b1", "b2"]),
        ("cut-asleep-after", ["c1"], ["c1", SLEEP, "c2"]),
        ("cut-reordered", ["d1", "d2", "d3"], ["d3", "d1", SLEEP, "d2", "d4"]),
        # The success of e1 was the second call, and now that call is e2.
        ("cut-second-call", ["e1"], ["e1", SLEEP, "e2"]),
    ]:
        provider.plans[id] = before
        await do.start(id, batch(id, after), "SUCCESS")
        del provider.plans[id]
        await do.fork(id, "WAITING", from_step="plan", discard=["charge"] * (id == "cut-second-call"))

    await do.bill("cut-not-started", "SUCCESS")
    await do.bill("repeat-not-started", "SUCCESS")
    await do.bill("withdrawn", "ERROR", Fault.REFUSE)
    await do.bill("new-input", "ERROR", Fault.REFUSE)


async def make_recoveries(do):
    for number in range(3):
        await do.bill(f"member-{number}", "ERROR", *[Fault.REFUSE] * (1 if number else 2))
    await do.bill("held", "ERROR", Fault.REFUSE)
    for prefix, options in [("member-", {"canary": 1}), ("held", {"hold_before": "charge"})]:
        failed = forkflow.Filter(id_prefix=prefix, status="ERROR")
        recovery = await do.client.fork_many(failed, by="operator", reason="The provider is back", **options)
        assert (await recovery.finished(timeout=30)).state == "PAUSED"


async def make_unstarted(do):
    """With no worker for the default queue."""
    await do.bill("pending", "PENDING")
    await do.fork(LONG_ID, "PENDING")
    await do.fork("cut-not-started", "PENDING", from_step="prepare")
    await do.fork("repeat-not-started", "PENDING", from_step="prepare", rerun=["charge"])
    await do.fork("new-input", "PENDING", input={"subject": "corrected"}, trust_checkpoints=True)
    await do.client.cancel(await do.fork("withdrawn", "PENDING"))


def is_quiet(sql):
    return sql.fetchval("""
        SELECT NOT EXISTS (SELECT FROM forkflow.doorbell) AND NOT EXISTS (
            SELECT FROM forkflow.run WHERE status IN ('PENDING', 'RUNNING') AND wake_at IS NULL AND queue = 'default'
        )
    """)


async def populate(url):
    async with connected(url) as (client, sql):
        if (version := (await client.database()).schema_version) != 1:
            sys.exit(f"This Forkflow's schema is at version {version}. Only commit a1dae50 writes format 1.")
        do, clock = Operator(client), Clock(sql)
        await sql.execute("CREATE TABLE public.booking (subject text NOT NULL, key text NOT NULL)")
        await clock.set(BEGAN_AT)
        async with Worker(app, url, grace=0):
            await make_states(do, clock)
            for make in (make_messages, make_children, make_forks, make_recoveries):
                await make(do)
            await until(lambda: is_quiet(sql))

        async with Worker(app, url, queues="doomed", grace=0):
            for step in ("prepare", "charge"):
                provider.faults[step, f"dead-in-{step}"] = [Fault.HANG]
                await do.start(f"dead-in-{step}", bill(f"dead-in-{step}"), "RUNNING", queue="doomed")
                await has_requested(step, f"dead-in-{step}")
            await make_unstarted(do)
            # A dump taken now is what this worker's death would leave.
            return await asyncio.to_thread(pg_dump, url)


def pg_dump(url):
    options = ["--rows-per-insert=1000", "--no-owner", "--no-privileges", "--no-toast-compression", "--encoding=UTF8"]
    text = subprocess.check_output(["pg_dump", *options, url], env=os.environ | {"PGTZ": "UTC"}, encoding="utf-8")
    text = re.sub(r"^(--|\\|SET |SELECT pg_catalog\.set_config).*\n", "", text, flags=re.MULTILINE)
    text = re.sub(r'"traceback":"(?:[^"\\]|\\.)*"', '"traceback":"Scrubbed"', text)  # they hold paths
    return PREAMBLE + re.sub(r"\n{3,}", "\n\n", text).rstrip() + "\n"


@asynccontextmanager
async def connected(url, dump=None):
    sql = await asyncpg.connect(url)
    try:
        if dump:
            await sql.execute(dump)
        async with forkflow.connect(url) as client:
            yield client, sql
    finally:
        await sql.close()


async def scrub(url, dump):
    async with connected(url, dump) as (client, sql):
        # No worker has seen this message, so it has no number yet.
        await Clock(sql).set(DUMPED_AT - timedelta(minutes=1))
        await client.send("message-in-flight", "approval", "sales")
        await sql.execute(SCRUB)
    return pg_dump(url)


async def observe(url, dump):
    log = [each._asdict() for each in provider.log]
    provider.reset()
    async with connected(url, dump) as (client, sql):
        await (clock := Clock(sql)).set(DUMPED_AT)
        await client.export(forkflow.Filter(), HISTORIES)
        tables = await read_api(client) | await read_views(sql)
        tables |= {"requests": log, "bookings": await read_bookings(sql)}
        return tables | await finish(url, client, sql, clock, log)


def main():
    warnings.simplefilter("ignore", forkflow.NoLiveWorkerWarning)
    with server_for_tests() as server:

        def in_new_database(stage, *arguments):
            with new_database(server) as name:
                return asyncio.run(stage(with_database(server, name), *arguments))

        dump = in_new_database(scrub, in_new_database(populate))
        tables = in_new_database(observe, dump)
    DUMP.write_text(dump, "utf-8")
    EXPECTED.write_text(dump_tables(tables), "utf-8")
    for path in (DUMP, HISTORIES, EXPECTED):
        for private in (str(ROOT), sys.prefix, sys.base_prefix, f"@{socket.gethostname()}"):
            assert private not in path.read_text("utf-8"), f"{path.name} holds {private}"


if __name__ == "__main__":
    main()
