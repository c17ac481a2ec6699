"""Serves the API on loopback, on FORKFLOW_DATABASE_URL or else the local database."""

import argparse
import os

import uvicorn

from examples.orders.api import api
from forkflow.local import LocalDatabase

TRY_IT = """\
In another terminal:

    curl {orders} --json '{{"item": "a lamp"}}'
    curl {orders}/1/progress --no-buffer &
    curl {orders}/1/decision --json '{{"approved": true}}'

Restart this server before the decision, and the order carries on where it was.
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, default=8000)
port = parser.parse_args().port

api.state.database_url = os.environ.get("FORKFLOW_DATABASE_URL") or LocalDatabase().start()
print(TRY_IT.format(orders=f"http://127.0.0.1:{port}/orders"), flush=True)
# A progress stream may stay open for days, so a shutdown can't wait for it.
uvicorn.run(api, port=port, timeout_graceful_shutdown=2)
