"""The workload on an engine with no fence, for showing that the checker notices. Only workers may import this.

Each write first puts its own token back on the run, so it passes however the statement checks that.
"""

from forkflow_workers.services import writer
from tests.chaos.workload import app

__all__ = ["app"]

_send_batch = writer.send_batch


async def _send_unfenced(connection, batch, **options):
    claims = ", ".join(f"({key}, {token})" for key, token, *_ in batch)
    await connection.execute(f"""
        UPDATE forkflow.run SET token = claim.token FROM (VALUES {claims}) AS claim (key, token)
        WHERE run.key = claim.key AND run.token IS DISTINCT FROM claim.token
    """)
    print("Wrote with no fence", flush=True)
    return await _send_batch(connection, batch, **options)


writer.send_batch = _send_unfenced
