"""One app in as many versions as a test needs."""

from datetime import timedelta

import forkflow
from forkflow import Filter
from tests.support import until

MONTH = timedelta(days=30)


def shop(version, log, *, adopt=False, checks_fraud=False, timeout=None):
    app = forkflow.App(version, adopt=adopt)

    @app.step(once=True)
    async def charge(customer: str) -> None:
        log.append(("charge", customer))

    @app.step
    async def check_fraud() -> None: ...

    @app.step(once=True, retry=forkflow.Retry(attempts=3, delay=3600))
    async def collect() -> None:
        log.append(("attempt", forkflow.current().attempt))
        if forkflow.current().attempt == 1:
            raise ConnectionError("declined")

    @app.workflow(timeout=timeout)
    async def which() -> str:
        return version

    @app.workflow
    async def subscribe(customer: str) -> str:
        if checks_fraud:
            await check_fraud()
        await charge(customer)
        await forkflow.sleep(MONTH)
        return version

    @app.workflow
    async def dunning() -> str:
        await collect()
        return version

    @app.workflow
    async def family() -> list[str]:
        return [await subscribe("child"), await forkflow.receive("note")]

    return app


async def until_count(client, count, **fields):
    async def has_count():
        return await client.count(Filter(**fields)) == count

    await until(has_count)
