"""Plays the incident on a throwaway PostgreSQL, with real worker processes."""

import argparse
import asyncio
import signal
import sys
import time
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable

import asyncpg
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

import forkflow
from examples.billing import audit, customers, mishaps
from examples.billing.recover import CANARY, GERMANY, OUTAGE, recover, recover_germany
from examples.billing.stage import console, dashboard_until_interrupted, heading, open_ledger, worker
from forkflow.local import temporary_database

HINTS = """\
   The provider is back, and workers for v1, v1.1 and v2 are running. Under Failures:
   - ProviderDown needs only a fork from the failure.
   - InvalidAmount is a bug in generate_invoice. v1.1 claims to fix it, and v2 does.
   Press Ctrl-C when you are done, and the ledger is audited."""


async def play(url: str, count: int) -> list[str]:
    """Returns what went wrong."""
    *everyone, unanswered, refunded = customers.everyone(count + 2)
    async with open_ledger(url) as ledger, forkflow.connect(url) as client, worker(url, "v1") as v1:
        await break_billing(client, ledger, everyone, v1)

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

            heading("6. The provider books one more customer's charge, and never answers")
            await mishaps.lose_a_reply(client, ledger, unanswered)

            heading("7. An order is charged, can't be shipped and is refunded. Then it is back in stock")
            await mishaps.refund_and_charge_again(client, ledger, refunded)

        heading("8. Audit the provider's ledger")
        problems = await check(client, ledger, [*everyone, unanswered, refunded])
    problems += [f"the second run forked {forked_again} workflows"] if forked_again else []
    problems += [] if was_stopped else ["the canary didn't stop the broken fix"]
    return problems


async def hand_over(url: str, count: int) -> list[str]:
    """Leaves the recovery to you. Returns what is still wrong when you stop."""
    everyone = customers.everyone(count)
    async with open_ledger(url) as ledger, forkflow.connect(url) as client:
        async with worker(url, "v1") as v1:
            await break_billing(client, ledger, everyone, v1)

            heading("3. Recover them in the dashboard")
            await ledger.execute("TRUNCATE outage")
            async with worker(url, "v1.1"), worker(url, "v2"):
                console.print(HINTS)
                await dashboard_until_interrupted(url)

        heading("4. Audit the provider's ledger")
        return await check(client, ledger, everyone)


async def break_billing(
    client: forkflow.Client, ledger: asyncpg.Connection, everyone: list[customers.Customer], v1: Process
) -> None:
    heading(f"1. Bill {len(everyone):,} customers on v1, during a payment outage")
    await ledger.copy_records_to_table("outage", records=[(customer.id,) for customer in everyone[::4]])
    await bill(client, everyone, v1)

    heading("2. See what broke")
    await show_failures(client)


async def check(client: forkflow.Client, ledger: asyncpg.Connection, everyone: list[customers.Customer]) -> list[str]:
    charges = await ledger.fetch("SELECT customer, period, amount FROM charge WHERE id NOT IN (TABLE refund)")
    total, refunds = sum(charge["amount"] for charge in charges), await ledger.fetchval("SELECT count(*) FROM refund")
    console.print(f"   {len(charges):,} charges stand, {total:,} in all, and {refunds:,} more refunded")
    unrecovered = await client.count(forkflow.Filter(status="ERROR", superseded=False))
    return ([f"{unrecovered} workflows are still failed"] if unrecovered else []) + audit.problems(everyone, charges)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=10_000)
    parser.add_argument("--dashboard", action="store_true", help="leave the failures in place, and open the dashboard")
    options = parser.parse_args()
    count, script = options.customers, hand_over if options.dashboard else play
    if count < 1:
        parser.error("--customers must be 1 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    try:
        with temporary_database() as database:
            problems = asyncio.run(script(database.url, count))
    except forkflow.ForkflowError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    if problems and options.dashboard:  # stopping early is no fault of the demo's
        console.print("\n     ".join(["   [yellow]Not everyone is recovered:[/]", *problems[:4]]))
        return
    if problems:
        sys.exit("\n".join([f"FAILED with {len(problems):,} problems:", *problems[:10]]))
    console.print(
        f"   [green]Each of the {count:,} customers was charged exactly once, for the right amount and period.[/]"
    )
    if not options.dashboard:
        console.print("   [green]So were the two who came after them, not counting the refunded charge.[/]")


if __name__ == "__main__":
    main()
