"""How near each queue came to its limits."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from math import inf
from typing import NamedTuple

import forkflow
from tests.chaos.workload import LIMITS


class Measure(NamedTuple):
    name: str
    limit: int
    peak: int


def measure_limits(evidence):
    held, occupied, starts = _held(evidence), _occupied(evidence), _starts(evidence)
    for queue, declared in LIMITS.items():
        whole = forkflow.Limit(concurrency=declared.get("concurrency"), rate=declared.get("rate"))
        for name, limit, by_key in ((queue, whole, False), (f"{queue}, per key", declared.get("per_key"), True)):
            if limit and limit.concurrency:
                for what, spans in (("claims", held), ("steps", occupied)):
                    peak = max(map(_most_at_once, _groups(spans, queue, by_key)), default=0)
                    yield Measure(f"{name}: {what} at once", limit.concurrency, peak)
            if limit and (rate := limit.rate):
                peak = max((_most_within(group, rate.per) for group in _groups(starts, queue, by_key)), default=0)
                yield Measure(f"{name}: starts in {rate.per:g} s", rate.count, peak)


def _held(evidence):
    """In the audit's order. A claim takes up room until it ends or its worker's lease does."""
    spans = []
    for claim in evidence.claims:
        ends = (claim.ended, evidence.lease_ends.get(claim.began.worker))
        end = min((event.number for event in ends if event), default=inf)
        spans.append((evidence.runs[claim.run], claim.began.number, end))
    return spans


def _occupied(evidence):
    """By the ledger's clock. What a worker does after its lease has ended is beyond the engine's control."""
    began, spans = {}, []
    for entry in evidence.ledger:
        call = entry.process, entry.entered, entry.label
        if entry.event == "began" and entry.label.startswith("occupy("):
            began[call] = entry.at
        elif entry.event == "ended" and (
            claim := evidence.claim_behind(entry.workflow_id, entry.process, entry.entered)
        ):
            lease_end = evidence.lease_ends.get(claim.began.worker)
            spans.append((evidence.runs[claim.run], began[call], min(entry.at, lease_end.at if lease_end else inf)))
    return spans


def _starts(evidence):
    """A start is a run's first claim, which happened at some time between these two."""
    first = {claim.run: claim.began for claim in reversed(evidence.claims)}
    return [(evidence.runs[key], event.began_at, event.at) for key, event in first.items()]


def _groups(spans, queue, by_key):
    groups = defaultdict(list)
    for run, *span in spans:
        if run.queue == queue:
            groups[run.key if by_key else None].append(span)
    return groups.values()


def _most_at_once(spans):
    changes = sorted(change for start, end in spans if start < end for change in ((start, 1), (end, -1)))
    return max(accumulate(change for _, change in changes), default=0)


def _most_within(spans, seconds):
    """The most spans that lie wholly in one stretch of time."""
    spans, most = sorted(spans), 0
    for first, (start, _) in enumerate(spans):
        until = start + seconds - 1e-6
        most = max(most, sum(end < until for _, end in spans[first : bisect_left(spans, [until])]))
    return most
