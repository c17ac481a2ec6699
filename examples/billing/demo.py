"""Plays the incident on a throwaway PostgreSQL, with real worker processes."""

import argparse
import asyncio
import os
import signal
import sys
import time
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import asyncpg
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

import forkflow
from examples.billing import audit, customers, payments
from examples.billing.recover import CANARY, GERMANY, OUTAGE, recover, recover_germany
from forkflow.local import temporary_database

console = Console(highlight=False, soft_wrap=True)


async def play(url: str, count: int) -> list[str]:
    """Returns what went wrong."""
    everyone = customers.everyone(count)
    async with open_ledger(url) as ledger, forkflow.connect(url) as client, worker(url, "v1") as v1:
        heading(f"1. Bill {count:,} customers on v1, during a payment outage")
        await ledger.copy_records_to_table("outage", records=[(customer.id,) for customer in everyone[::4]])
        await bill(client, everyone, v1)

        heading("2. See what broke")
        await show_failures(client)

        heading(f"3. Deploy a fix for Germany as v1.1, and try it on a canary of {CANARY}")
        async with worker(url, "v1.1"):
            was_stopped = await try_first_fix(client)

        heading("4. The provider is back and v2 is deployed: plan, then run the recovery script")
        await ledger.execute("TRUNCATE outage")
        async with worker(url, "v2") as v2:
            await show_plan(client, "the outage", OUTAGE, "charge")
            await show_plan(client, "Germany", GERMANY, "generate_invoice", "v2")
            await run_recovery(client, v1, v2)

            heading("5. Someone runs the recovery script again")
            forked_again = await run_recovery(client, v1, v2)

        heading("6. Audit the payment ledger")
        charges = await ledger.fetch("SELECT customer, period, amount FROM charge")
        console.print(f"   {len(charges):,} charges, {sum(charge['amount'] for charge in charges):,} in all")
        unrecovered = await client.count(forkflow.Filter(status="ERROR", superseded=False))
    problems = audit.problems(everyone, charges)
    problems += [f"the second run forked {forked_again} workflows"] if forked_again else []
    problems += [f"{unrecovered} workflows are still failed"] if unrecovered else []
    problems += [] if was_stopped else ["the canary didn't stop the broken fix"]
    return problems


async def bill(client: forkflow.Client, everyone: list[customers.Customer], *workers: Process) -> None:
    began, period = time.perf_counter(), customers.PERIOD
    await client.start_many(
        forkflow.Call("bill", customer=customer.id, period=period).options(id=f"bill-{customer.id}-{period}")
        for customer in everyone
    )
    console.print(f"   enqueued in {time.perf_counter() - began:.2f} s")
    await follow("billing", len(everyone), lambda: client.count(forkflow.Filter(status=["SUCCESS", "ERROR"])), workers)
    failed = await client.count(forkflow.Filter(status="ERROR"))
    console.print(f"   {len(everyone) - failed:,} paid, [red]{failed:,} failed[/], {time.perf_counter() - began:.2f} s")


async def show_failures(client: forkflow.Client) -> None:
    for group in await client.failures():
        console.print(f"   {group.count:>6,}  {group.error} at {group.failed_step} on {group.version}: {group.pattern}")


async def show_plan(client: forkflow.Client, name: str, *arguments: object) -> None:
    plan = await client.plan_fork(*arguments)
    steps = "; ".join(
        f"{step} {'reused' if counts.reused else 'runs again'} for {counts.reused or counts.rerun:,}"
        for step, counts in plan.steps.items()
        if counts.reused or counts.rerun
    )
    console.print(f"   plan for {name}: {plan.forked:,} forks; {steps}")
    console.print(f"   [dim]a live worker replayed {plan.replayed} of them, and found {len(plan.problems)} problems[/]")


async def try_first_fix(client: forkflow.Client) -> bool:
    """Returns whether the canary stopped it."""
    await show_plan(client, "Germany", GERMANY, "generate_invoice", "v1.1")
    recovery = await recover_germany(client, "v1.1")
    progress = await recovery.finished()
    console.print(f"   [yellow]{progress.state}[/]: {progress.reason} {progress.remaining:,} members were left alone.")
    await recovery.cancel()
    while (await recovery.progress()).live:
        await asyncio.sleep(0.05)
    await show_failures(client)
    return progress.forked <= CANARY and not progress.succeeded


async def run_recovery(client: forkflow.Client, *workers: Process) -> int:
    """Returns how many workflows it forked."""
    began = time.perf_counter()
    recoveries = await recover(client)
    forked = sum([(await recovery.enqueued()).forked for recovery in recoveries.values()])
    console.print(f"   {forked:,} forks enqueued in {time.perf_counter() - began:.2f} s")

    async def ended() -> int:
        every = [await recovery.progress() for recovery in recoveries.values()]
        return sum(progress.succeeded + progress.failed + progress.cancelled for progress in every)

    await follow("recovering", forked, ended, workers)
    for name, recovery in recoveries.items():
        progress = await recovery.finished()
        skipped = "".join(f", {count:,} skipped ({reason})" for reason, count in progress.skipped.items())
        console.print(
            f"   {name}: {progress.selected:,} selected, {progress.forked:,} forked{skipped}, "
            f"{progress.succeeded:,} succeeded, {progress.failed:,} failed"
        )
    console.print(f"   done in {time.perf_counter() - began:.2f} s")
    return forked


async def follow(label: str, total: int, done: Callable[[], Awaitable[int]], workers: tuple[Process, ...]) -> None:
    columns = TextColumn("   {task.description}"), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=total)
        while (completed := await done()) < total:
            if any(process.returncode is not None for process in workers):
                sys.exit("A worker process exited.")
            bar.update(task, completed=completed)
            await asyncio.sleep(0.1)


@asynccontextmanager
async def worker(url: str, version: str) -> AsyncIterator[Process]:
    """Runs `forkflow worker`, and waits until it says that it has started."""
    command = ["worker", f"examples.billing.workflow:{version.replace('.', '_')}", "--url", url, "--log-format", "json"]
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "forkflow_console",
        *command,
        cwd=Path(__file__).parents[2],
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        if b"Worker started" not in (line := await process.stderr.readline()):
            sys.exit(f"The worker didn't start: {(line + await process.stderr.read()).decode()}")
        discarding = asyncio.create_task(process.stderr.read())  # a line for each failure
        console.print(f"   [dim]worker for {version} is process {process.pid}[/]")
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
    await discarding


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=10_000)
    count = parser.parse_args().customers
    if count < 1:
        parser.error("--customers must be 1 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    try:
        with temporary_database() as database:
            problems = asyncio.run(play(database.url, count))
    except forkflow.ForkflowError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    if problems:
        sys.exit("\n".join([f"FAILED with {len(problems):,} problems:", *problems[:10]]))
    console.print(
        f"   [green]Each of the {count:,} customers was charged exactly once, for the right amount and period.[/]"
    )


if __name__ == "__main__":
    main()
