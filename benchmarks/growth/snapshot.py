"""Claims while a snapshot stays open through half a million workflows, for each kind of queue."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.rig import app, database
from benchmarks.rig.bench import Bench
from benchmarks.rig.deployment import Deployment, deployment
from benchmarks.rig.tables import Ratio

ROUNDS, LONE_STARTS, KEYS = 10, 50, 1000
USUAL, HELD = "Usual", "Snapshot open"

_WAIT_FOR_A_CLAIM = """
    SELECT 1000 * percentile_cont($2::float8) WITHIN GROUP (ORDER BY date_part('epoch', started_at - created_at))
    FROM forkflow.run WHERE key > $1
"""


class Kind(NamedTuple):
    name: str
    queue: str
    workflows: int
    key: Callable[[int], str | None]
    lone_starts: dict[str, dict[str, Any]]  # options, by what they add to a row's name


# Each claim from a limited or keyed queue passes over all that have run, so their total time grows with its square.
KINDS = (
    Kind(
        "Ordinary queue",
        "default",
        500_000,
        lambda _: None,
        {"": {}, ", with a priority": {"priority": 1}, ", with a key": {"key": "k"}},
    ),
    Kind("Limited queue", "limited", 100_000, lambda _: None, {"": {}}),
    Kind(f"Queue with {KEYS:,} keys", "keyed", 100_000, lambda number: f"k{number % KEYS}", {"": {"key": "k0"}}),
)


async def long_snapshot(bench: Bench) -> None:
    """One sequence of rounds, whatever the repeats. The usual figures are taken before and after it."""
    for kind in KINDS:
        count = bench.scaled(kind.workflows // ROUNDS)
        rows = {number: f"{kind.name}, after {number * count:,}" for number in (ROUNDS // 2, ROUNDS)}
        await _usual(bench, kind, count, list(rows.values()))
        async with (
            deployment(bench) as site,
            site.worker(),  # one for all the rounds, since what a worker has held adds to the cost
            database.connect(site.url) as holder,
            holder.transaction(isolation="repeatable_read"),
        ):
            await holder.fetch("SELECT FROM forkflow.workflows")
            for number in range(1, ROUNDS + 1):
                rate = await _drain(site, kind, count)
                if number in rows:
                    _note(bench, rows[number], HELD, rate, await _time_claims(bench, site, kind))
        await _usual(bench, kind, count, list(rows.values()))


async def _usual(bench: Bench, kind: Kind, count: int, rows: list[str]) -> None:
    async with deployment(bench) as site, site.worker():
        await _drain(site, kind, count)  # the other worker has warmed up too
        rate, waits = await _drain(site, kind, count), await _time_claims(bench, site, kind)
    for row in rows:
        _note(bench, row, USUAL, rate, waits)


def _note(bench: Bench, row: str, column: str, rate: float, waits: dict[str, float]) -> None:
    ratio = Ratio("Ratio", HELD, [USUAL])
    bench.table("Run beside a long snapshot, per second", ratio).add(row, column, rate)
    for name, wait in waits.items():
        bench.table("Milliseconds until a claim", ratio).add(row + name, column, wait)


async def _drain(site: Deployment, kind: Kind, count: int) -> float:
    """Workflows a second, from a backlog that gathered while the queue was paused."""
    before, queue = await site.newest_key(), site.client.queue(kind.queue)
    await queue.pause()
    await site.client.start_many(app.bill(f"c{n}").options(queue=kind.queue, key=kind.key(n)) for n in range(count))
    await queue.resume()
    await site.drained()
    return count / await site.seconds_since(before, count=count, steps_each=len(app.steps))


async def _time_claims(bench: Bench, site: Deployment, kind: Kind) -> dict[str, float]:
    """From the start of a workflow to its claim by an idle worker, by the database's clock."""
    waits = {}
    for variant, options in kind.lone_starts.items():
        await (await site.client.start(app.child(0), queue=kind.queue, **options)).result()
        before = await site.newest_key()
        for number in range(bench.scaled(LONE_STARTS)):
            await (await site.client.start(app.child(number), queue=kind.queue, **options)).result()
        for name, share in (("median", 0.5), ("p95", 0.95)):
            waits[f"{variant}, {name}"] = await site.sql.fetchval(_WAIT_FOR_A_CLAIM, before, share)
    return waits
