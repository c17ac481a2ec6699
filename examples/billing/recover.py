"""The recovery script. It is safe to run any number of times."""

import forkflow


async def recover(client: forkflow.Client) -> dict[str, forkflow.Recovery]:
    outage = forkflow.Filter(workflow="bill", status="ERROR", failed_step="charge", error="ProviderDown")
    germany = forkflow.Filter(workflow="bill", status="ERROR", step_result={"look_up_usage": {"country": "DE"}})
    return {
        "outage": await client.fork_many(outage, from_step="charge", reason="The provider is back"),
        "Germany": await client.fork_many(germany, from_step="generate_invoice", version="v2", reason="Fixed amounts"),
    }
