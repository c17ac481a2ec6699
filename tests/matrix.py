"""Runs the suite on other versions of Python and PostgreSQL, and through PgBouncer: `make matrix`.

Python and PostgreSQL come from conda-forge, into the folder where the local database keeps its downloads.
Arguments go to pytest, except the names of combinations, which choose among them.
"""

import os
import shlex
import subprocess
import sys
from typing import NamedTuple

from forkflow.local.binaries import cache_folder, download
from tests.support import ROOT


class Combination(NamedTuple):
    python: str
    postgresql: str
    is_pooled: bool


COMBINATIONS = {
    "oldest-pooled": Combination("3.11", "15", is_pooled=True),
    "newest": Combination("3.14", "18", is_pooled=False),
}


def passes(combination, arguments):
    python, postgresql = cache_folder() / f"python-{combination.python}", cache_folder() / combination.postgresql
    download("python", combination.python, python)
    download("postgresql", combination.postgresql, postgresql)
    environment = os.environ | {
        "PATH": f"{postgresql / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "FORKFLOW_TEST_PGBOUNCER": "1" if combination.is_pooled else "",
        "CI": "1",  # a missing program fails, so that no combination passes by being skipped
    }
    environment.pop("FORKFLOW_TEST_DATABASE_URL", None)
    variables = {"PYTHON": python / "bin/python", "VENV": f".venv-{combination.python}", "ARGS": shlex.join(arguments)}
    command = ["make", "test", *(f"{name}={value}" for name, value in variables.items())]
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def main(arguments):
    chosen = [name for name in COMBINATIONS if name in arguments] or COMBINATIONS
    for_pytest = [argument for argument in arguments if argument not in COMBINATIONS]
    verdicts = {name: passes(COMBINATIONS[name], for_pytest) for name in chosen}
    for name, has_passed in verdicts.items():
        print(f"{name}, {COMBINATIONS[name]}: {'passed' if has_passed else 'FAILED'}")
    return not all(verdicts.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
