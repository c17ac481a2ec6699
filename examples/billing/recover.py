"""The recovery script. It is safe to run any number of times."""

import forkflow

OUTAGE = forkflow.Filter(workflow="bill", status="ERROR", failed_step="charge", error="ProviderDown")
GERMANY = forkflow.Filter(workflow="bill", status="ERROR", step_result={"look_up_usage": {"country": "DE"}})
CANARY = 20


async def recover_outage(client: forkflow.Client) -> forkflow.Recovery:
    return await client.fork_many(OUTAGE, from_step="charge", reason="The provider is back")


async def recover_germany(client: forkflow.Client, version: str) -> forkflow.Recovery:
    return await client.fork_many(GERMANY, "generate_invoice", version, canary=CANARY, reason="Fixed the amounts")


async def recover(client: forkflow.Client) -> dict[str, forkflow.Recovery]:
    return {"outage": await recover_outage(client), "Germany": await recover_germany(client, "v2")}
