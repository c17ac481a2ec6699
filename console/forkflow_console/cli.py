"""The `forkflow` command: runs a command line, and turns what goes wrong into a message and an exit code."""

import io
import os
import sys
from importlib import import_module
from itertools import pairwise, takewhile
from pkgutil import iter_modules

from cyclopts import CycloptsError

from forkflow_console import commands
from forkflow_console.commands import cli
from forkflow_console.exits import Exit

for module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.environ.get("FORKFLOW_PASSWORD_FUNCTION"):  # its module is found as an app's is
        sys.path.insert(0, "")
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush complains
        code = Exit.BROKEN_PIPE
    sys.exit(code)


def run(arguments: list[str]) -> int:
    try:
        _refuse_stray_url(arguments)
        return int(cli(arguments) or Exit.OK)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except Exception as error:
        from forkflow import ForkflowError
        from forkflow_console.terminal.errors import report

        if not isinstance(error, CycloptsError | ForkflowError):
            raise
        return report(error)


def _refuse_stray_url(arguments: list[str]) -> None:
    """Taken for an id or a name, it would be quoted in an error, password and all."""
    for before, argument in pairwise(["", *takewhile(lambda argument: argument != "--", arguments)]):
        if argument.startswith(("postgres://", "postgresql://")) and before != "--url":
            raise CycloptsError(msg="Give the database URL with --url, or in FORKFLOW_DATABASE_URL.")
