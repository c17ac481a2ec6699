"""Takes every workflow in the dump to its end, in the same way for `make.py` and for the tests."""

import re
from datetime import UTC, datetime

import forkflow
from forkflow_workers import Worker
from tests.migration.format1.app import app, provider
from tests.migration.format1.reading import as_json, read_bookings, read_published
from tests.support import ended, until

DUMPED_AT = datetime(2025, 3, 3, 12, tzinfo=UTC)
LATER = datetime(2025, 5, 2, 12, tzinfo=UTC)  # after every sleep, delay and back-off
LAST_TICK = "report@2025-05-02T04:00:00Z"
LIVE = forkflow.Filter(status=["PENDING", "RUNNING", "WAITING"])


async def finish(url, client, sql, clock, old_log):
    """Return tables of what happened, without what differs from one run to the next."""
    old_ids = [info.id async for info in client.list()]
    took_effect = {(each["step"], each["subject"]) for each in old_log if each["took_effect"]}

    # The dead worker's workflows are taken over after half of this lease.
    async with Worker(app, url, lease=8):
        await ended(client.handle("message-in-flight"))
        await until(lambda: has_nothing_ready(client))
        early = requests(old_ids)

        await clock.set(LATER)
        await client.queue("limited").resume()
        await client.send("order-waiting", "note", "a duplicate", key="second")
        await client.send("order-waiting", "note", "third")
        await client.send("order-waiting", "approval", "sales")
        await client.send("timed-out", "approval", "sales")
        async for info in client.recoveries():
            recovery = client.recovery(info.id)
            await (recovery.release() if info.progress.is_at_hold else recovery.resume())
            await client.recovery(info.id).finished(timeout=30)
        await until(lambda: client.count(forkflow.Filter(ids=[LAST_TICK])))
        await until(lambda: has_nothing_live(client))

        for info in [info async for info in client.list(forkflow.Filter(status=["ERROR", "CANCELLED"]))]:
            if needs_fork(info):
                await client.fork(info.id, by="operator", **await settlement(client, info.id, took_effect))
        await until(lambda: has_nothing_live(client))

    return {
        "requests before the clock moves": early,
        "requests in finishing": requests(old_ids),
        "final bookings": await read_bookings(sql),
        "final queue": [as_json(await client.queue("limited").get())],
        "final published": [await read_published(client.handle("order-waiting"))],
        "final recoveries": [
            {"id": info.id, "state": info.progress.state.value, "succeeded": info.progress.succeeded}
            async for info in client.recoveries()
        ],
        "outcomes": sorted([outcome(info, old_ids) async for info in client.list()], key=lambda row: row["id"]),
    }


async def has_nothing_ready(client):
    return not [
        info
        async for info in client.list(forkflow.Filter(status=["PENDING", "RUNNING"]))
        if info.wake_at is None and info.queue != "limited"
    ]


async def has_nothing_live(client):
    return not await client.count(LIVE)


def needs_fork(info):
    """Children are left to their parents' forks, and a withdrawn fork to its source's."""
    is_withdrawn = info.forked_from and info.started_at is None
    return not (info.forked_to or info.parent or info.is_branch or is_withdrawn)


async def settlement(client, id, took_effect):
    """Ask the provider about an unknown outcome, as an operator would."""
    if not any(step.status == "UNKNOWN" for step in await client.steps(id)):
        return {}
    if ("charge", (await client.get(id)).input["subject"]) in took_effect:
        return {"results": {"charge": "found in the provider's books"}}
    return {"rerun": ["charge"]}


def requests(old_ids):
    """A key depends on the number of its lineage's first row, so only those of the dump's lineages are fixed."""
    old = {id[:230] for id in old_ids}
    rows = [each._replace(key=each.key if each.first_id[:230] in old else "new") for each in provider.log]
    return [each._asdict() for each in sorted(rows)]


def outcome(info, old_ids):
    return {
        "id": info.id if info.id in old_ids else re.sub(r"~fork\d+$", "~fork (new)", info.id),
        "status": info.status.value,
        "result": ascii(info.result),
        "error": info.error and info.error.type,
    }
