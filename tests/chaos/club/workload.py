"""The app that the club's workers run. CHAOS_RELEASE says how far its code has come."""

import asyncio
import os
import random
from contextlib import suppress
from datetime import datetime, timedelta

import forkflow
from tests.chaos.club import provider
from tests.chaos.ledger import entering

SCHEMA = "club"
RELEASE = int(os.environ.get("CHAOS_RELEASE", "0"))
KEEP_SECONDS = 2

app = forkflow.App(f"release-{RELEASE}", adopt=True)
app.retention(KEEP_SECONDS)


def workflow(function):
    return app.workflow(entering(function))


def effect(action, **options):
    """A step that does `action` for an order. Some first attempts time out, before or after they take effect."""

    async def act(order: str, part: int = 0) -> None:
        label = f"{order} {action} {part}"
        luck = random.Random(label).random() if forkflow.current().attempt == 1 else 1
        await asyncio.sleep(random.Random(label).choice([0, 0.02, 0.1]))
        if luck > 0.05:
            provider.request(label)
        await asyncio.sleep(random.Random(order).choice([0, 0.02, 0.4]))
        if luck < 0.1:
            raise TimeoutError

    async def ask(order: str, part: int = 0) -> None:
        if not provider.has_happened(f"{order} {action} {part}"):
            raise forkflow.NotApplied

    step = app.step(act, **{"name": action, "retry": forkflow.Retry(attempts=50, delay=0.05, backoff=1), **options})
    step.verify(delay=0.05)(ask)
    return step


reserve = effect("reserve", once_per="order")
release = effect("release", once=True, undoes=reserve)
welcome = effect("welcome", once_per="order")
collect = effect("collect", once=True, **({"name": "collect_fee", "formerly": "collect"} if RELEASE else {}))
fall_back, thank, count = (effect(action, once=True) for action in ("fall_back", "thank", "count"))


@app.step
async def survey(number: int) -> int:
    return RELEASE


@workflow
async def saga(order: str) -> None:
    await reserve(order)
    try:
        await forkflow.receive("never")
    finally:
        await release(order)


@workflow
async def trip(order: str) -> None:
    await forkflow.receive("go")
    with suppress(TimeoutError):
        await asyncio.wait_for(saga(order), random.Random(order).choice([0.1, 0.3, 1]))
    await fall_back(order)


@workflow
async def sleeper(order: str) -> bool:
    """Each release adds a step, and old histories must pass it by."""
    await collect(order)
    for number in range(RELEASE):
        if await forkflow.patched(f"survey {number}"):
            await survey(number)
    began, pause = await forkflow.now(), timedelta(seconds=random.Random(order).uniform(0.5, 3))
    await forkflow.sleep(pause)
    has_slept = await forkflow.now() - began >= pause
    await forkflow.receive("go")
    await collect(order, 1)
    return has_slept


@workflow
async def receipt(order: str, month: int) -> None:
    await thank(order, month)


@workflow
async def member(order: str, month: int = 0) -> int:
    """Each message has the number of the next month, and None ends it."""
    await welcome(order)
    # Retention forgets a message's key, so a send that is repeated after an outage may arrive twice.
    while (paid_for := await forkflow.receive("month")) is not None:
        if paid_for == month:
            await collect(order, month)
            await receipt(order, month)
            await forkflow.continue_as(member(order, month + 1))
    return month


@workflow
async def beat(tick: datetime) -> None:
    await count(f"beat-{tick.timestamp():.0f}")


app.schedule("* * * * * *", beat, catch_up="all")
