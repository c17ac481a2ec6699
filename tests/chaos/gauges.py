"""What the soak measures, and what it takes for each measure to count as flat."""

from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import psutil

_MIB = 2**20

_CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
_RELATIONS = """
    SELECT relname, relkind = 'r' AS is_table, pg_table_size(oid) FROM pg_class
    WHERE relnamespace = 'forkflow'::regnamespace AND relkind IN ('r', 'i') ORDER BY relname
"""


class Gauge(NamedTuple):
    """It is flat if its last third stays within `factor` times its middle third, plus `slack`.

    The first third is for warming up. Something that grows steadily from nothing would show a factor of 1.5 or more.
    """

    name: str
    factor: float
    slack: float
    summary: Callable = max  # sizes rise and fall with each vacuum and purge, so their peaks are compared

    def thirds(self, values):
        size = len(values) / 3
        return [self.summary(values[round(part * size) : round((part + 1) * size)]) for part in range(3)]

    def is_flat(self, values):
        _, middle, last = self.thirds(values)
        return last <= middle * self.factor + self.slack


MEMORY = Gauge("worker memory, MiB", 1.05, 2)
CONNECTIONS = Gauge("connections", 1, 8)  # pools fill on demand
SIZE = Gauge("whole schema, MiB", 1.25, 0)
CLAIM = Gauge("median claim, ms", 1.3, 0.5, median)
GATED_CLAIM = CLAIM._replace(name="median claim under limits, ms")
HEADLINES = (MEMORY, CONNECTIONS, SIZE, CLAIM)


async def read_gauges(observer, worker, folder):
    process, relations = psutil.Process(worker.process.pid), await observer.fetch(_RELATIONS)
    readings = {
        MEMORY: process.memory_info().rss / _MIB,
        Gauge("worker's open files", 1, 12): process.num_fds(),
        Gauge("worker's threads", 1.25, 10): process.num_threads(),
        CONNECTIONS: await observer.value(_CONNECTIONS),
        SIZE: sum(size for *_, size in relations) / _MIB,
    }
    assert (folder / "claim").exists(), "The worker has timed no claim since the last reading. See soaked.py."
    for gauge, times in ((CLAIM, folder / "claim"), (GATED_CLAIM, folder / "claim_gated")):
        if times.exists():  # limited queues get their work in bursts
            readings[gauge] = 1000 * median(map(float, times.rename(folder / "taken").read_text().split()))
    for name, is_table, size in relations:
        readings[Gauge(f"{name}, MiB", 1.25, 0.25)] = size / _MIB
        # A small table that is never emptied shows in its rows long before it does in its size.
        if is_table and name != "tally":  # that one gains a row a minute for days, by design
            rows = await observer.value(f"SELECT count(*) FROM forkflow.{name}")
            readings[Gauge(f"{name}, rows", 1.25, 50, median)] = rows
    return readings
