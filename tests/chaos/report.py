"""What a run did, what its faults caused, and the checker's verdict."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.chaos.checks import INVARIANTS, call_of
from tests.chaos.faults import FAULTS
from tests.chaos.ledger import Provider
from tests.chaos.limits import measure_limits

_EXAMPLES = 5
_NO_FAULT = "no fault nearby"


def consequences(evidence):
    """For each kind of damage, the process that suffered each case and when the damaged work began."""
    attempts, markers = defaultdict(list), {}
    for entry in evidence.ledger:
        if entry.event == "began":
            attempts[entry.workflow_id, call_of(entry.workflow_id, entry.label), entry.attempt].append(entry)
    for event in evidence.events:
        if event.new == "STARTED":
            markers[evidence.runs[event.run].id] = event
    return {
        "takeovers": [(claim.began.process, claim.began.at) for claim in evidence.claims if claim.was_taken_over],
        "steps repeated": [(entry.process, entry.at) for entries in attempts.values() for entry in entries[:-1]],
        "outcomes unknown": [
            (markers[id].process, markers[id].at) for id in Provider(evidence.ledger).voided if id in markers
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
    limits = [("limit", "allowed", "peak"), *measure_limits(evidence)]
    sections = (table(totals.items()), table(_fault_rows(evidence)), table(limits), "\n".join(_verdict(violations)))
    return "\n\n".join(sections)


def table(rows):
    rows = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    first, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)


def _fault_rows(evidence):
    columns = {"times": Counter(strike.fault for strike in evidence.strikes), "claims in flight": Counter()}
    for strike in evidence.strikes:
        columns["claims in flight"][strike.fault] += strike.in_flight
    for damage, cases in consequences(evidence).items():
        columns[damage] = Counter(_blame(evidence.strikes, *case) for case in cases)
    yield ("fault", *columns)
    for name in [*(fault.name for fault in FAULTS), _NO_FAULT]:
        if any(column[name] for column in columns.values()):
            yield (name, *(column[name] for column in columns.values()))
    yield ("all", *(column.total() for column in columns.values()))


def _blame(strikes, process, at):
    """Faults overlap, so this is a likely cause: the next to hit that process, else the database."""
    near = [strike for strike in strikes if strike.began - 2 < at < strike.ended + 0.1]
    suspects = [strike for strike in near if strike.process == process or strike.victim == "database"]
    return min(suspects, key=lambda strike: abs(strike.began - at)).fault if suspects else _NO_FAULT


def _verdict(violations):
    for invariant in INVARIANTS:
        found = violations.get(invariant, [])
        yield f"{f'FAILED {len(found):,} times' if found else 'held'}: {invariant.__doc__}"
        yield from (f"    {example}" for example in found[:_EXAMPLES])
