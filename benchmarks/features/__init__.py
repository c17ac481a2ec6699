"""How Forkflow alone behaves at scale, feature by feature."""

from benchmarks.features import agents, effects, middleware, recovery, streams, upgrades, vocabulary
from benchmarks.rig.bench import by_name

SCENARIOS = by_name(
    vocabulary.sleepers,
    vocabulary.many_children,
    vocabulary.many_messages,
    vocabulary.queues,
    middleware.middleware,
    effects.large_ledger,
    effects.verify,
    effects.encryption,
    recovery.triage,
    recovery.fork_shapes,
    upgrades.upgrade,
    streams.streams,
    agents.agent_runs,
    agents.model_outage,
)
