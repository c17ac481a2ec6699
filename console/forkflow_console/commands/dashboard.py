"""`forkflow dashboard`."""

from typing import Annotated

from cyclopts import Parameter, validators

from forkflow_console.commands import INSPECT, cli
from forkflow_console.options import DEFAULT_SCHEMA, Schema, Url


@cli.command(group=INSPECT)
async def dashboard(
    *,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 8420,
    allow_host: list[str] | None = None,
    read_only: bool = False,
    open: bool = False,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
) -> None:
    """Serve the web dashboard, and print its link.

    The link holds a token, which is new each time unless `FORKFLOW_DASHBOARD_TOKEN` sets it.

    Parameters
    ----------
    host
        The address to listen on.
    port
        The port to listen on. 0 takes a free one.
    allow_host
        Another name that browsers reach it by, such as a proxy's. Repeat it for several.
    read_only
        Show everything, and refuse every change.
    open
        Open it in a browser.
    """
    import forkflow
    from forkflow_console.dashboard.server import serve

    async with forkflow.connect(url, schema=schema, migrate=not read_only) as client:
        await serve(client, host, port, allow_host or [], read_only=read_only, open_browser=open)
