"""The faults. Each is given its victim at a moment when that has work in flight."""

import asyncio
import signal
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.chaos.failover import fail_over
from tests.chaos.users import FORK_REASON
from tests.chaos.workload import TOPIC
from tests.support import until

LEASE = 2.0
GRACE = 0.3

_SHUTDOWN_SECONDS = 30
_START_SECONDS = 120
_INPUT = b'{"order":'


async def kill(stage, slot, chance):
    slot.worker.is_doomed = True
    slot.worker.process.kill()


async def terminate(stage, slot, chance):
    worker = slot.worker
    worker.is_doomed = True
    worker.process.terminate()
    try:
        await until(worker.has_exited, _SHUTDOWN_SECONDS)
    except TimeoutError:
        raise AssertionError(f"{worker.name} was still there {_SHUTDOWN_SECONDS} seconds after SIGTERM") from None
    assert worker.process.returncode == 0, f"{worker.name} exited with {worker.process.returncode} on SIGTERM"


async def freeze(stage, slot, chance):
    """It thaws anywhere from just after the takeover to long after the others have finished its work."""
    worker = slot.worker
    worker.process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(LEASE)
    await stage.until_taken_over(slot)
    await asyncio.sleep(chance.choice([0, 0.1, 1]))
    worker.process.send_signal(signal.SIGCONT)


async def restart_database(stage, slot, chance, *, crash):
    await asyncio.to_thread(stage.rig.database.stop, crash=crash)
    await asyncio.sleep(chance.choice([0, LEASE / 4, LEASE * 1.25]))
    await asyncio.to_thread(stage.rig.database.start)


async def promote_standby(stage, slot, chance):
    await fail_over(stage, partial(asyncio.sleep, chance.choice([0.2, LEASE / 2, LEASE * 1.25])))


async def deploy(stage, slot, chance, *, end, upgrades=False):
    """Replaces the club's workers one at a time, each time with the next release."""
    stage.team.release += 1
    for each in stage.slots["club"]:
        await until(each.has_started, _START_SECONDS)
        await end(stage, each, chance)
        await until(each.has_started, _START_SECONDS)
        if upgrades and each is stage.slots["club"][0]:
            await stage.team.upgrade()


async def cut(stage, slot, chance):
    for _ in range(chance.randint(1, 4)):
        slot.proxy.cut_all()
        await asyncio.sleep(chance.uniform(0, 0.2))


async def delay(stage, slot, chance):
    """The longest outlasts the lease, so requests arrive that their sender has given up on."""
    slot.proxy.delay = chance.choice([0.05, LEASE / 4, LEASE * 1.25])
    await asyncio.sleep(chance.uniform(1, 1.5) * LEASE)
    slot.proxy.delay = 0


async def swallow(stage, slot, chance):
    """New connections work again before the old ones are found dead."""
    slot.proxy.swallowing = True
    await asyncio.sleep(chance.choice([0.25, 1.25]) * LEASE)
    slot.proxy.swallowing = False
    await asyncio.sleep(chance.uniform(0.5, 1.5) * LEASE)
    slot.proxy.cut_silenced()


async def lose_reply(stage, slot, chance, *, to=None, after=b"", holding=None):
    lost = slot.proxy.replies_lost
    if holding:
        slot.proxy.lose_reply_with(holding)
    else:
        slot.proxy.lose_reply_to(to, after)
    await stage.keep_busy_until(lambda: slot.proxy.replies_lost > lost)


class Fault(NamedTuple):
    name: str
    victim: str  # "worker", "clients", "database", or "club" for a worker of that app
    strike: Callable
    weight: int = 1


# The worst come first.
FAULTS = [
    Fault("SIGKILL", "worker", kill, 3),
    Fault("SIGSTOP past the lease", "worker", freeze, 3),
    Fault("worker swallowed", "worker", swallow, 2),
    Fault("worker delayed", "worker", delay, 2),
    Fault("SIGTERM", "worker", terminate, 2),
    Fault("PostgreSQL crash", "database", partial(restart_database, crash=True), 2),
    Fault("PostgreSQL restart", "database", partial(restart_database, crash=False)),
    Fault("PostgreSQL failover", "database", promote_standby),
    Fault("worker cut off", "worker", cut),
    Fault("clients cut off", "clients", cut),
    Fault("clients swallowed", "clients", swallow),
    Fault("reply lost: claim", "worker", partial(lose_reply, holding=_INPUT)),
    Fault("reply lost: checkpoint", "worker", partial(lose_reply, to=b'"quote(')),
    Fault("reply lost: transaction", "worker", partial(lose_reply, to=b"COMMIT", after=b"book(")),
    Fault("reply lost: spawn", "worker", partial(lose_reply, to=b"COMMIT", after=b"~child")),
    Fault("reply lost: start", "clients", partial(lose_reply, to=_INPUT)),
    Fault("reply lost: send", "clients", partial(lose_reply, to=TOPIC.encode())),
    Fault("reply lost: fork", "clients", partial(lose_reply, to=b"COMMIT", after=FORK_REASON.encode())),
    Fault("club: deploy, with SIGKILL", "club", partial(deploy, end=kill)),
    Fault("club: deploy and upgrade", "club", partial(deploy, end=terminate, upgrades=True)),
    Fault("club: SIGSTOP past the lease", "club", freeze),
    Fault("club: worker swallowed", "club", swallow),
]


def faults_named(part):
    return [fault for fault in FAULTS if part.lower() in fault.name.lower()]


def schedule(faults, count, chance):
    """Every kind comes once, and then the kinds come by their weights."""
    chosen = chance.sample(faults, len(faults))
    weighted = [fault for fault in faults for _ in range(fault.weight)]
    while len(chosen) < count:
        chosen += chance.sample(weighted, len(weighted))
    return chosen[:count]
