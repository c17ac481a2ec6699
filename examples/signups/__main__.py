"""Migrates, and runs gunicorn on loopback beside a worker. Other arguments go to gunicorn."""

import argparse
import os
import subprocess
import sys
from contextlib import suppress

from forkflow.local import LocalDatabase

TRY_IT = """\
In another terminal:

    curl {accounts} --data email=ada@example.com
    curl {accounts}/1/confirm --request POST

The email is printed here.
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, default=8000)
known, for_gunicorn = parser.parse_known_args()
address = f"127.0.0.1:{known.port}"

os.environ["FORKFLOW_DATABASE_URL"] = os.environ.get("FORKFLOW_DATABASE_URL") or LocalDatabase().start()
os.environ["DJANGO_SETTINGS_MODULE"] = "examples.signups.settings"
run = [sys.executable, "-m"]
subprocess.run([*run, "django", "migrate", "--verbosity", "0"], check=True)
print(TRY_IT.format(accounts=f"http://{address}/accounts"), flush=True)
with subprocess.Popen([*run, "forkflow_console", "worker", "examples.signups.worker:app"]) as worker:
    with suppress(KeyboardInterrupt):
        options = ["--bind", address, "--workers", "2", "--threads", "4", *for_gunicorn]
        subprocess.run([*run, "gunicorn", *options, "examples.signups.wsgi"])
    worker.terminate()
