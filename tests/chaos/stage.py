"""Plays a chaos run: feeds in the orders, lands the faults among them, and waits for everything to end."""

import asyncio
import inspect
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import forkflow
from tests.chaos.club import provider
from tests.chaos.club.team import Team
from tests.chaos.club.workload import SCHEMA
from tests.chaos.evidence import gather_evidence
from tests.chaos.faults import FAULTS, GRACE, LEASE, Fault, schedule
from tests.chaos.ledger import Ledger
from tests.chaos.rig import Observer, WorkerProcess, new_rig
from tests.chaos.users import Application, Operators
from tests.proxy import Proxy, proxy_to

_FAULTS_AT_ONCE = 2
_BACKLOG = 2000
_BUSY = {"forkflow": 5, SCHEMA: 1}  # claims that a victim must hold
_CLUB_APP, _CLUB_WORKERS = "tests.chaos.club.workload:app", 2
_TOP_UP = 20
_RESPITE = 1.5  # seconds between two faults on one victim, so that those who are backing off come back

_READY = """
    SELECT count(*) FROM forkflow.run WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2
    AND ($1::text IS NULL OR queue = $1)
"""
_HELD = """
    SELECT count(*) FROM {schema}.run JOIN {schema}.worker ON worker.key = run.worker
    WHERE $1::text IS NULL OR split_part(process, ':', 2) = $1
"""
_UNFINISHED = """
    SELECT count(*) FROM forkflow.run WHERE status <> 'SUCCESS'
    AND NOT EXISTS (SELECT FROM forkflow.run AS fork WHERE fork.supersedes = run.key)
"""
_LAST_SUCCESS = "SELECT coalesce(max(number), 0) FROM chaos.event WHERE kind = 'status' AND new = 'SUCCESS'"


@dataclass(frozen=True)
class Plan:
    seed: int
    workflows: int
    faults: int
    workers: int = 3
    kinds: Sequence[Fault] = tuple(FAULTS)
    patience: float = 120  # seconds with no success, after which the run counts as hung
    time_limit: float = 3600
    app: str = "tests.chaos.workload:app"
    sabotage: str = ""  # SQL to run first
    give_up_if: str = "SELECT false"  # a sabotaged engine may never finish
    encore: Callable[["Stage"], Awaitable[None]] | None = None  # runs after the faults, while all is still going

    @property
    def has_club(self):
        return self.faults > 0 and any(kind.victim == "club" for kind in self.kinds)


class Strike(NamedTuple):
    fault: str
    process: str | None  # None where it hit the database or the clients
    victim: str
    began: float
    ended: float
    in_flight: int


@dataclass
class Slot:
    """Something to strike, which takes one fault at a time."""

    proxy: Proxy | None = None
    worker: WorkerProcess | None = None
    struck_until: float = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    schema: str = "forkflow"

    def has_started(self):
        return not (self.worker.is_doomed or self.worker.has_exited()) and self.worker.has_started()


def play(plan, folder, say=lambda _: None):
    """Returns the evidence. Logs and the ledger are left in `folder`."""
    # Forkflow must turn this back on for itself, or a crash loses what it acknowledged.
    with new_rig(folder, {"synchronous_commit": "off", "wal_keep_size": "256MB"}) as rig:
        return asyncio.run(Stage(plan, rig, say).play())


class Stage:
    def __init__(self, plan, rig, say):
        self.plan, self.rig, self._say = plan, rig, say
        self.ledger, self.observer = Ledger(rig.folder / "ledger"), Observer(rig.url)
        self.strikes, self.mishaps = [], []
        self.team = None

    async def play(self):
        self.ledger.path.touch()
        await self.rig.install("tables.sql", "audit.sql", then=self.plan.sabotage)
        with closing(self.observer):
            async with AsyncExitStack() as resources:
                await self._set_up(resources)
                try:
                    async with asyncio.TaskGroup() as tasks:
                        background = (self.application.run, self.operators.run, self._supervise, self._watch)
                        running = [tasks.create_task(job()) for job in background]
                        running += [tasks.create_task(self.team.run())] if self.team else []
                        await self._strike_all()
                        if self.plan.encore:
                            await self.plan.encore(self)
                        if self.team:
                            await self.team.close()
                        await self._wait_for_the_end()
                        for task in running:
                            task.cancel()
                except* (AssertionError, forkflow.ForkflowError) as failed:
                    self.mishaps += _describe(failed)
                self.rig.close()
            await asyncio.to_thread(self.rig.database.start)  # a mishap may have come during a restart
            return await gather_evidence(self)

    async def keep_busy_until(self, condition):
        """A fault never lands on an idle system: if its share of the orders is done, more are added."""
        give_up_at = time.monotonic() + self.plan.patience
        while not (value := await found if inspect.isawaitable(found := condition()) else found):
            assert time.monotonic() < give_up_at, f"A fault found no moment to land: {condition}"
            if self.application.is_idle and await self.observer.value(_READY, "default") < _TOP_UP:
                self.application.allow(_TOP_UP)
            await asyncio.sleep(0.05)
        return value

    async def until_one_more_succeeds(self):
        last = await self.observer.value(_LAST_SUCCESS)
        await self.keep_busy_until(lambda: self.observer.value(f"SELECT ({_LAST_SUCCESS}) > $1", last))

    async def until_taken_over(self, slot):
        # Not for ever: a run that the worker has locked is taken over only when the lock is gone.
        with suppress(TimeoutError):
            async with asyncio.timeout(5 * LEASE):
                while await self._held_by(slot):
                    await asyncio.sleep(0.05)

    async def _set_up(self, resources):
        front, *proxies = [
            await resources.enter_async_context(proxy_to(self.rig.url)) for _ in range(self.plan.workers + 1)
        ]
        client, *consoles = [await resources.enter_async_context(forkflow.connect(front.url)) for _ in range(3)]
        self.application, self.operators = Application(client, self.plan.seed), Operators(consoles, self.ledger)
        self.slots = {"worker": [Slot(proxy) for proxy in proxies], "clients": [Slot(front)], "database": [Slot()]}
        self.slots["club"] = []
        if self.plan.has_club:
            (self.rig.folder / provider.FOLDER).mkdir()
            await self.rig.install("club/audit.sql", schema=SCHEMA)
            client = await resources.enter_async_context(forkflow.connect(front.url, schema=SCHEMA))
            self.team, turn = Team(client, self.observer, self.plan), asyncio.Lock()  # a deploy takes all its workers
            for _ in range(_CLUB_WORKERS):
                proxy = await resources.enter_async_context(proxy_to(self.rig.url))
                self.slots["club"].append(Slot(proxy, turn=turn, schema=SCHEMA))

    async def _supervise(self):
        options = ("--lease", str(LEASE), "--grace", str(GRACE), "--concurrency", "100")
        while True:
            for slot in self.slots["worker"] + self.slots["club"]:
                if (worker := slot.worker) and not worker.has_exited():
                    continue
                # One that starts while the database is out of reach says so and exits.
                assert not worker or worker.is_doomed or "Can't reach" in worker.log.read_text()[-400:], (
                    f"{worker.name} exited by itself, with {worker.process.returncode}"
                )
                app, release = (_CLUB_APP, self.team.release) if slot.schema == SCHEMA else (self.plan.app, 0)
                arguments = (app, slot.proxy.url, self.ledger.path, "--schema", slot.schema, *options)
                slot.worker = self.rig.start_worker(*arguments, release=release)
            await asyncio.sleep(0.1)

    async def _watch(self):
        began = progressed = time.monotonic()
        last_success = 0
        while True:
            await asyncio.sleep(1)
            assert not await self.observer.value(self.plan.give_up_if), "The run was given up"
            if (newest := await self.observer.value(_LAST_SUCCESS)) > last_success:
                last_success, progressed = newest, time.monotonic()
            now, plan = time.monotonic(), self.plan
            assert now < progressed + plan.patience, f"No workflow succeeded for {plan.patience:g} seconds"
            assert now < began + plan.time_limit, f"The run wasn't over in {plan.time_limit:g} seconds"

    async def _strike_all(self):
        plan, chance = self.plan, random.Random(self.plan.seed)
        vacancy = asyncio.Semaphore(_FAULTS_AT_ONCE)
        async with asyncio.TaskGroup() as tasks:
            for number, fault in enumerate(schedule(plan.kinds, plan.faults, chance), 1):
                await vacancy.acquire()
                await self._feed_to(plan.workflows * number // plan.faults)
                strike = tasks.create_task(self.strike(fault, random.Random(chance.random())))
                strike.add_done_callback(lambda _: vacancy.release())
            await self._feed_to(plan.workflows)

    async def _feed_to(self, count):
        while (more := count - self.application.allowed) > 0:
            waiting = self.application.allowed - len(self.application.acknowledged)
            if waiting + await self.observer.value(_READY, None) < _BACKLOG:
                self.application.allow(min(more, _BACKLOG // 2))
            else:
                await asyncio.sleep(0.5)

    async def strike(self, fault, chance):
        slot = chance.choice(self.slots[fault.victim])
        async with slot.turn:
            await asyncio.sleep(max(slot.struck_until + _RESPITE - time.time(), 0) + chance.uniform(0, 0.2))
            last_success = await self.observer.value(_LAST_SUCCESS)

            async def in_flight():
                """Claims alone aren't enough: they also stand while nothing moves."""
                is_moving = await self.observer.value(_LAST_SUCCESS) > last_success
                worker = slot.worker
                held = await self._held_by(slot)
                return held if is_moving and held >= _BUSY[slot.schema] and not (worker and worker.is_doomed) else 0

            held = await self.keep_busy_until(in_flight)
            process, began = slot.worker and slot.worker.name, time.time()
            await fault.strike(self, slot, chance)
            slot.struck_until = time.time()
        self.strikes.append(Strike(fault.name, process, fault.victim, began, slot.struck_until, held))
        started = len(self.application.acknowledged)
        self._say(f"{len(self.strikes):>4}  {fault.name:<24} {process or fault.victim:<10} {started:>9,} started")

    async def _held_by(self, slot):
        pid = slot.worker and str(slot.worker.process.pid)
        return await self.observer.value(_HELD.format(schema=slot.schema), pid)

    async def _wait_for_the_end(self):
        while not self.application.is_idle or await self.observer.value(_UNFINISHED):
            await asyncio.sleep(0.5)
        for recovery in self.operators.recoveries:
            if (progress := await recovery.progress()).state != "FINISHED":
                progress = await recovery.finished()
            assert (progress.state, progress.remaining) == ("FINISHED", 0), f"{recovery} ended as {progress}"


def _describe(error):
    if isinstance(error, BaseExceptionGroup):
        return [line for member in error.exceptions for line in _describe(member)]
    return [f"{type(error).__name__}: {error}"]
