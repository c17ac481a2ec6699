"""What the demo runs on: worker processes, the provider's ledger, the dashboard and the terminal."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import asyncpg
from rich.console import Console

from examples.billing import payments

console = Console(highlight=False, soft_wrap=True)


@asynccontextmanager
async def command(*arguments: str, stderr: int | None = None) -> AsyncIterator[Process]:
    """Runs `forkflow` until the block ends."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "forkflow_console", *arguments, cwd=Path(__file__).parents[2], stderr=stderr
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@asynccontextmanager
async def worker(url: str, version: str) -> AsyncIterator[Process]:
    """Runs `forkflow worker`, and waits until it says that it has started."""
    app = f"examples.billing.workflow:{version.replace('.', '_')}"
    async with command("worker", app, "--url", url, "--log-format", "json", stderr=asyncio.subprocess.PIPE) as process:
        if b"Worker started" not in (line := await process.stderr.readline()):
            sys.exit(f"The worker didn't start: {(line + await process.stderr.read()).decode()}")
        discarding = asyncio.create_task(process.stderr.read())  # a line for each failure
        console.print(f"   [dim]worker for {version} is process {process.pid}[/]")
        yield process
    await discarding


async def dashboard_until_interrupted(url: str) -> None:
    async with command("dashboard", "--url", url, "--port", "0", "--open") as process:
        running = asyncio.create_task(process.wait())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        await asyncio.wait([running])


@asynccontextmanager
async def open_ledger(url: str) -> AsyncIterator[asyncpg.Connection]:
    admin = await asyncpg.connect(url)
    await admin.execute("CREATE DATABASE ledger")
    await admin.close()
    os.environ[payments.URL_VARIABLE] = ledger_url = url.replace("/postgres?", "/ledger?")
    ledger = await asyncpg.connect(ledger_url)
    try:
        await ledger.execute(payments.SCHEMA)
        yield ledger
    finally:
        await ledger.close()


def heading(text: str) -> None:
    console.print(f"\n[bold]{text}[/]")
