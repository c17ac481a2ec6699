"""Streams: how fast items reach a reader, and what it costs to read a long one or to resume near its end."""

from benchmarks.rig import app
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import deployment
from benchmarks.rig.tables import Ratio
from forkflow import Handle

SPEAKERS = 100


async def streams(bench: Bench) -> None:
    short, long = bench.scaled(10_000), bench.scaled(200_000)
    columns = {short: f"Of {short:,}", long: f"Of {long:,}"}
    table = bench.table("Stream items a second", Ratio("Ratio", columns[long], [columns[short]]))
    for _ in bench.repeats:
        async with deployment(bench) as site, site.worker():
            seconds, _ = await site.timed(_read(await site.client.start(app.speaker(short, 1)), short))
            table.add("Emitted one by one, and read live", columns[short], short / seconds)
            for count, column in columns.items():
                handle = await site.client.start(app.speaker(count, SPEAKERS))
                seconds, _ = await site.timed(_read(handle, count))
                table.add(f"Emitted {SPEAKERS} at a time, and read live", column, count / seconds)
                seconds, offsets = await site.timed(_read(handle, count))
                table.add("Read afterwards", column, count / seconds)
                seconds, _ = await site.timed(_read(handle, 1, after=offsets[-2]))
                bench.table("Milliseconds to resume a stream").add("Before its last item", column, 1000 * seconds)


async def _read(handle: Handle[None], expected: int, after: int = 0) -> list[int]:
    offsets = [item.offset async for item in handle.stream("words", after=after, type=str, with_offsets=True)]
    require("items", len(offsets), expected)
    return offsets
