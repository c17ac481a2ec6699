"""Runs tests with every direct dependency at the oldest version that pyproject.toml allows: `make floors`.

Arguments go to pytest, in place of the usual selection. Old releases have no wheels for new Pythons, so use 3.11.
"""

import os
import shlex
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TOOLS = [
    "fastapi",
    "httpx",
    "hypothesis",
    "opentelemetry-sdk",
    "psutil",
    "psycopg2-binary",
    "pytest-timeout",
    "pytest-xdist",
]
# The tests that lean hardest on libraries.
TOPICS = [
    *("access", "cli", "cli_commands", "cli_terminal", "cli_text", "client"),
    *(
        "dashboard",
        "dashboard_access",
        "dashboard_forking",
        "pytest_plugin",
        "joining",
        "kinds_of_transaction",
        "reload",
    ),
    *("fork", "local_database", "replay", "schedules", "telemetry", "transactions", "values", "worker", "workflows"),
]
SELECTION = [str(path) for topic in TOPICS for path in ROOT.glob(f"tests/*/test_{topic}.py")]


def floors(requirements):
    if unbounded := [requirement for requirement in requirements if ">=" not in requirement]:
        sys.exit(f"These have no lower bound: {', '.join(unbounded)}")
    return [requirement.replace(">=", "==") for requirement in requirements]


def main(arguments):
    required = floors(PROJECT["dependencies"])
    extras = dict(PROJECT["optional-dependencies"])
    for_agents = floors(extras.pop("pydantic-ai"))  # it needs a newer pydantic than our floor, so it comes last
    optional = floors([each for extra in extras.values() for each in extra])
    with TemporaryDirectory(prefix="forkflow-floors-") as folder:
        venv.create(folder, with_pip=True, symlinks=True)
        python = f"{folder}/bin/python"
        for command in (
            [python, "-m", "pip", "install", "--quiet", "--editable", ".", *required],
            # Before the extras and the tools arrive, as they could hide a dependency that isn't declared.
            [python, "-m", "examples.billing.demo", "--customers", "280"],
            [f"{folder}/bin/forkflow", "--help"],
            [python, "-m", "pip", "install", "--quiet", *required, *optional, *TOOLS],
            [python, "-m", "pytest", "--quiet", *(arguments or SELECTION)],
            [python, "-m", "pip", "install", "--quiet", *for_agents],
            [python, "-m", "pytest", "--quiet", "tests/agents"],
        ):
            print("$", shlex.join(command), flush=True)
            if failure := subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": ""}).returncode:
                return failure
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
