"""Deploys and rolls back with real worker processes under steady traffic, and checks that nobody noticed."""

import asyncio
import json
from collections import Counter
from hashlib import sha256
from itertools import count

from forkflow import Call, Filter
from tests.support import FORKFLOW, until

LOANS = 7  # the workflows that one release doesn't fit
TRAFFIC_SECONDS = 0.05
PATIENCE_SECONDS = 300


class Pipeline:
    def __init__(self, client, url, processes, clock, *, deploys, rollbacks, sleepers, say=lambda line: None):
        self.client, self.url, self.processes, self.clock, self.say = client, url, processes, clock, say
        self.deploys, self.sleepers = deploys, sleepers
        self.renamed_in, self.misfit_in = 1, deploys // 2 + 1
        self.rolled_back = {1 + number * (deploys - 1) // rollbacks for number in range(rollbacks)}
        self.worker = self.loans_version = None

    async def run(self):
        client = self.client
        await self.roll_out(0)
        asleep = {"subscription": self.sleepers, "loan": LOANS}
        ids = {workflow: [f"{workflow}-{n}" for n in range(size)] for workflow, size in asleep.items()}
        await client.start_many(Call(name, id=id).options(id=id) for name in ids for id in ids[name])
        await self.until_count(self.sleepers + LOANS, status="WAITING")
        wake_times = await self.wake_times()

        traffic = asyncio.create_task(self.keep_ordering())
        try:
            for release in range(1, self.deploys + 1):
                await self.roll_out(release)
                if release in self.rolled_back:
                    await self.roll_out(release - 1, is_rollback=True)
        finally:
            traffic.cancel()
        await self.until_count(0, workflow="order", status=["PENDING", "RUNNING", "WAITING"])

        assert await self.wake_times() == wake_times
        await self.check_that_only_the_loans_stayed()
        assert not [line for line in self.processes.effects() if line.endswith("renewal")]
        await self.clock.skip(days=31)
        await self.until_count(self.sleepers, workflow="subscription", status="SUCCESS")

        orders = [each async for each in client.list(Filter(workflow="order"))]
        assert {(each.status, each.result) for each in orders} == {("SUCCESS", True)}
        expected = [f"{each.id} {part}" for each in orders for part in ("deposit", "balance")]
        expected += [f"{id} {part}" for id in ids["subscription"] for part in ("first", "renewal")]
        assert Counter(self.processes.effects()) == Counter(expected + [f"{id} first" for id in ids["loan"]])
        self.say(f"Passed, with {len(orders):,} orders and {len(self.processes.effects()):,} effects.")

    async def roll_out(self, release, *, is_rollback=False):
        version, old = hash_of(release), self.worker
        settings = {"RELEASE": release, "RENAMED_IN": self.renamed_in, "MISFIT_IN": self.misfit_in, "VERSION": version}
        command = *FORKFLOW, "worker", "tests.deploys.released:app", "--url", self.url
        self.worker = new = await self.processes.start(*command, **{name: str(each) for name, each in settings.items()})
        await until(lambda: "Worker started" in new.output() or new.returncode is not None)
        assert new.returncode is None, new.output()
        if is_rollback:
            await self.client.set_current_version(version)
        assert [each.name for each in await self.client.versions() if each.is_current] == [version]
        if old:
            old.terminate()
            assert await old.wait() == 0, old.output()
            await self.until_count(self.sleepers, workflow="subscription", version=version)
        if release < self.misfit_in:
            self.loans_version = version
            await self.until_count(LOANS if old else 0, workflow="loan", version=version)
        self.say(f"{'Rolled back to' if is_rollback else 'Deployed'} release {release} as {version}.")

    async def keep_ordering(self):
        for number in count():
            await self.client.start(Call("order", id=f"o{number}"), id=f"o{number}")
            await asyncio.sleep(TRAFFIC_SECONDS)

    async def wake_times(self):
        return {each.id: each.wake_at async for each in self.client.list(Filter(workflow=["subscription", "loan"]))}

    async def check_that_only_the_loans_stayed(self):
        async def are_judged():
            return [(each.target, each.count) for each in await self.client.misfits()] == [
                (hash_of(self.deploys), LOANS)
            ]

        await until(are_judged)
        _, output = await self.processes.run("doctor", "--json", "--url", self.url)
        report, left = json.loads(output), [("loan", self.loans_version, LOANS)]
        for part in ("stranded", "misfits"):
            assert [(each["workflow"], each["version"], each["count"]) for each in report[part]] == left

    async def until_count(self, wanted, **fields):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while await self.client.count(Filter(**fields)) != wanted:
                assert await self.client.failures() == []
                await asyncio.sleep(0.1)


def hash_of(release):
    return sha256(str(release).encode()).hexdigest()[:7]
