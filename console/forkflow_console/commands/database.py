"""`forkflow migrate` and `forkflow db`."""

from forkflow_console.commands import RUN, cli, family
from forkflow_console.options import DEFAULT_SCHEMA, Schema, Url

db = family("db", "Manage the local database, which is used when no URL is set.", RUN, 7)


@cli.command(group=RUN, sort_key=6)
def migrate(*, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> None:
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
