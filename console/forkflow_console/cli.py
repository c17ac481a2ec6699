"""The `forkflow` command. Each command imports what it needs, so that --help starts quickly."""

import sys
from importlib.metadata import version
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter, validators

cli = App(
    name="forkflow",
    help="Durable workflows on PostgreSQL that you can fork from any step.",
    version=lambda: version("forkflow"),
)
db = App(name="db", help="Manage the local database, which is used when no URL is set.")
cli.command(db)

Url = Annotated[str | None, Parameter(help="The database. Default: FORKFLOW_DATABASE_URL, else the local database.")]
Schema = Annotated[str, Parameter(help="The schema that holds Forkflow's tables.")]


@cli.command
def worker(
    app: str,
    /,
    *,
    url: Url = None,
    schema: Schema = "forkflow",
    concurrency: int = 500,
    processes: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=256))] = None,
    queue: Annotated[list[str] | None, Parameter(negative=())] = None,
    lease: float = 15,
    grace: float = 10,
    log_format: Literal["text", "json"] = "text",
    log_level: Literal["debug", "info", "warning", "error"] = "info",
) -> None:
    """Run an app's workflows until SIGTERM or Ctrl-C.

    Parameters
    ----------
    app
        The app, as module:app.
    concurrency
        How many workflows each process runs at once.
    processes
        Run this many worker processes, and restart any that dies.
    queue
        Take work only from this queue. Repeat it for several.
    lease
        Seconds after which other workers take over from one that died.
    grace
        Seconds that steps in flight get to finish on shutdown.
    log_format
        Readable lines, or one JSON object a line, on standard error.
    log_level
        The least level to log.
    """
    from forkflow_workers.processes.serve import Settings, serve

    serve(Settings(app, url, schema, concurrency, queue, lease, grace, log_format, log_level), processes)


@cli.command
def migrate(*, url: Url = None, schema: Schema = "forkflow") -> None:
    """Create or upgrade the schema. Clients and workers do this themselves, if their role may."""
    import asyncio

    import forkflow

    applied = asyncio.run(forkflow.migrate(url, schema=schema))
    print(f"Applied migration {', '.join(map(str, applied))}." if applied else "The schema is up to date.")


@db.command
def status() -> int:
    """Say whether it is running, and where its data is. Exits with 3 if it isn't running."""
    from forkflow.local import LocalDatabase

    found = LocalDatabase().status()
    if found.major_version is None:
        print(f"Not created yet. Its data will be in {found.data}")
    else:
        state = f"running as process {found.pid}" if found.running else "stopped"
        print(f"PostgreSQL {found.major_version} is {state}. Its data is in {found.data}")
    return 0 if found.running else 3


@db.command
def url() -> None:
    """Start it if needed, and print its URL."""
    from forkflow.local import LocalDatabase

    print(LocalDatabase().start())


@db.command
def stop() -> None:
    """Stop it. Its data stays."""
    from forkflow.local import LocalDatabase

    print("Stopped." if LocalDatabase().stop() else "It wasn't running.")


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
