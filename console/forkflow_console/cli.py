"""The `forkflow` command."""

import sys
from importlib import import_module
from pkgutil import iter_modules

from cyclopts import CycloptsError

from forkflow_console import commands
from forkflow_console.commands import cli

for module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}")


def main() -> None:
    try:
        sys.exit(cli(exit_on_error=False))
    except CycloptsError:  # already printed
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from forkflow import ForkflowError

        if not isinstance(error, ForkflowError):
            raise
        sys.exit(f"forkflow: {error}")
