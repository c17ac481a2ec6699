"""Whether Forkflow keeps its speed as tables, histories and distances grow."""

from benchmarks.growth import conditions, endless, histories, memory, snapshot, volume
from benchmarks.rig.bench import by_name

SCENARIOS = by_name(
    histories.replay,
    histories.tenth_fork,
    endless.continued,
    conditions.round_trip,
    conditions.old_snapshot,
    snapshot.long_snapshot,
    memory.memory,
    volume.full_tables,
    volume.million,
)
