"""`forkflow worker`."""

from typing import Annotated, Literal

from cyclopts import Parameter, validators

from forkflow_console.commands import RUN, cli
from forkflow_console.options import DEFAULT_SCHEMA, Schema, Url


@cli.command(group=RUN, sort_key=1)
def worker(
    app: str,
    /,
    *,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
    concurrency: int = 500,
    processes: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=256))] = None,
    reload: bool = False,
    queue: list[str] | None = None,
    lease: float = 15,
    grace: float = 10,
    log_format: Literal["text", "json"] = "text",
    log_level: Literal["debug", "info", "warning", "error"] = "info",
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    loaded_mib: int = 128,
    step_processes: int | None = None,
    max_block: float | None = None,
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
    reload
        For development: restart when a Python file in the current folder changes. Needs the extra reload.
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
    metrics_port
        Serve /metrics and /health on this port. Several processes take the ports from it upwards.
    metrics_host
        The address to serve them on.
    loaded_mib
        How many MiB of large inputs, histories and results each process holds at once.
    step_processes
        How many steps with process=True each worker runs at once. The default is one for each core.
    max_block
        Seconds that a step may block the event loop before its worker exits. The default is six leases.
    """
    from forkflow_workers.processes.serve import Settings, serve

    settings = Settings(
        app,
        url,
        schema,
        concurrency,
        queue,
        lease,
        grace,
        log_format,
        log_level,
        metrics_port,
        metrics_host,
        loaded_mib,
        step_processes,
        max_block,
    )
    serve(settings, processes, reload=reload)
