"""What a run did, what its faults caused, and the checker's verdict."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.chaos.checks import invariants_for
from tests.chaos.faults import FAULTS
from tests.chaos.ledger import Provider
from tests.chaos.limits import measure_limits

_EXAMPLES = 5
_NO_FAULT = "none of these"
_IN_TRANSIT = 1.0  # seconds for which a claim that was sent before a fault may land after it


def consequences(evidence):
    """For each kind of damage, the claim that was cut short in each case."""
    attempts, voided = defaultdict(list), Provider(evidence.ledger).voided
    for entry in evidence.ledger:
        if entry.event == "began":
            attempts[entry.workflow_id, entry.label, entry.attempt].append(entry)
    in_vain = [entry for entries in attempts.values() for entry in entries[:-1]]
    markers = {evidence.runs[event.run].id: event for event in evidence.events if event.new == "STARTED"}
    return {
        "takeovers": [claim for claim in evidence.claims if claim.was_taken_over],
        "steps repeated": [evidence.claim_behind(entry.workflow_id, entry.process, entry.entered) for entry in in_vain],
        "outcomes unknown": [
            evidence.claim_behind(id, marker.process, marker.at) for id, marker in markers.items() if id in voided
        ],
    }


def report(evidence, violations):
    runs, provider = evidence.runs.values(), Provider(evidence.ledger)
    settled = sum(charge.workflow_id in provider.voided for charge in provider.charges)
    successes = [event.at for event in evidence.events if (event.kind, event.new) == ("status", "SUCCESS")]
    totals = {
        "workflows started": len(evidence.acknowledged),
        "children": sum(bool(run.parent and not run.forked_from) for run in runs),
        "checkpoints": sum(event.kind == "checkpoint" for event in evidence.events),
        "charges": len(provider.charges),
        "transactions": len(evidence.bookings),
        "recoveries": evidence.recoveries,
        "forks": sum(bool(run.forked_from) for run in runs),
        "races between forks that the successor index decided": evidence.races,
        "unknown outcomes settled with results=": settled,
        "unknown outcomes settled with rerun=": len(provider.voided) - settled,
        "workflows given up as WorkflowCrashed": sum(run.error == "WorkflowCrashed" for run in runs),
        "commit replies lost": sum(strike.fault.startswith("reply lost") for strike in evidence.strikes),
        "worker processes": len(evidence.logs),
        "longest time with no success, seconds": round(max((b - a for a, b in pairwise(successes)), default=0)),
    }
    if club := evidence.club:
        totals |= {
            "club: workflows": len(club.deletions),
            "club: effects": sum(map(len, club.effects.values())),
            "club: doubts put to verify": club.verified,
            "club: clean-ups": sum("release 0" in effects for effects in club.effects.values()),
            "club: deploys": club.releases,
            "club: upgrades": len(club.upgrades),
            "club: continuations": sum(each.continued or 0 for each in club.endings.values()),
            "club: ticks": sum(order.startswith("beat-") for order in club.effects),
            "club: children deleted while their parents went on": sum(each.is_parent_live for each in club.deletions),
        }
    limits = [("limit", "allowed", "peak"), *measure_limits(evidence)]
    sections = (
        table(totals.items()),
        table(_fault_rows(evidence)),
        table(limits),
        "\n".join(_verdict(evidence, violations)),
    )
    return "\n\n".join(sections)


def table(rows):
    rows = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    first, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)


def _fault_rows(evidence):
    columns = {"times": Counter(strike.fault for strike in evidence.strikes), "claims in flight": Counter()}
    for strike in evidence.strikes:
        columns["claims in flight"][strike.fault] += strike.in_flight
    for damage, claims in consequences(evidence).items():
        columns[damage] = Counter(_blame(evidence.strikes, claim) for claim in claims)
    yield ("fault", *columns)
    for name in [*(fault.name for fault in FAULTS), _NO_FAULT]:
        if any(column[name] for column in columns.values()):
            yield (name, *(column[name] for column in columns.values()))
    yield ("all", *(column.total() for column in columns.values()))


def _blame(strikes, claim):
    """Faults overlap, so this is only the likely cause: the worst that hit the claim's worker while it lasted."""
    suspects = {
        strike.fault
        for strike in strikes
        if claim
        and (strike.process == claim.began.process or strike.victim == "database")
        and claim.began.at < strike.ended + _IN_TRANSIT
        and (claim.ended is None or strike.began < claim.ended.at)
    }
    return next((fault.name for fault in FAULTS if fault.name in suspects), _NO_FAULT)


def _verdict(evidence, violations):
    for invariant in invariants_for(evidence):
        found = violations.get(invariant, [])
        yield f"{f'FAILED {len(found):,} times' if found else 'held'}: {invariant.__doc__}"
        yield from (f"    {example}" for example in found[:_EXAMPLES])
