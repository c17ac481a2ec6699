"""The checker. Each invariant is a function of the evidence that yields what breaks it."""

from collections import Counter, defaultdict
from math import inf

from tests.chaos import expected
from tests.chaos.club import checks as club
from tests.chaos.ledger import Provider
from tests.chaos.limits import measure_limits
from tests.chaos.workload import kind_of

FINAL = ("SUCCESS", "ERROR", "CANCELLED")
# The workload's own, a charge that was cut off, and a workflow that was unlucky enough to look like the killer.
_EXPECTED_ERRORS = (None, "Outage", "OutcomeUnknown", "WorkflowCrashed")


def one_final_state(evidence):
    """Every acknowledged start, child and fork reaches one final state"""
    for id in set(evidence.acknowledged) - {run.id for run in evidence.runs.values()}:
        yield f"{id} was acknowledged, and doesn't exist"
    ended = set()
    for event in evidence.events:
        if event.kind == "status" and event.run in ended:
            yield f"{evidence.runs[event.run].id} had ended, and then went from {event.old} to {event.new}"
        elif event.kind == "status" and event.new in FINAL:
            ended.add(event.run)
    for key, run in evidence.runs.items():
        if run.status not in FINAL or key not in ended:
            yield f"{run.id} never ended, and is {run.status}"


def no_checkpointed_step_repeats(evidence):
    """No checkpointed step runs again"""
    # A worker may freeze between its look at the lease and the step's first line. So what counts isn't when a
    # step began, but whether its execution did after the checkpoint.
    checkpointed = defaultdict(lambda: inf)
    began = [entry for entry in evidence.ledger if entry.event == "began"]
    proofs = [(evidence.runs[event.run].id, event.label, event.at) for event in evidence.events if event.label]
    # A result that the workflow passed on must have been committed, even if a crash has since lost that.
    proofs += [(entry.workflow_id, entry.after, entry.at) for entry in began if entry.after]
    for id, label, at in proofs:
        checkpointed[call_of(id, label)] = min(checkpointed[call_of(id, label)], at)
    for entry in began:
        if entry.entered > checkpointed[call_of(entry.workflow_id, entry.label)]:
            yield f"{entry.process} ran {entry.label} in {entry.workflow_id} after its checkpoint"
    for (process, _, label, _), count in Counter((e.process, e.entered, e.label, e.attempt) for e in began).items():
        if count > 1:
            yield f"{process} ran {label} {count} times in one execution"


def call_of(workflow_id, label):
    """A call is the same in all of a lineage, unless its forks may be cut before it on purpose."""
    return (workflow_id if kind_of(workflow_id) == "rebill" and not label.startswith("charge(") else None, label)


def effects_happen_once(evidence):
    """Every once step and transaction takes effect exactly once"""
    charges = [entry.label for entry in Provider(evidence.ledger).charges]
    for step, happened in (("charge", Counter(charges)), ("book", Counter(evidence.bookings))):
        wanted = Counter(expected.effects_of(evidence.acknowledged, step))
        for label in (happened - wanted) + (wanted - happened):
            yield f"{label} took effect {happened[label]} times"
    # The provider refuses a voided workflow, and that mustn't hide a second attempt.
    attempts = Counter(e.workflow_id for e in evidence.ledger if e.event == "began" and e.label.startswith("charge("))
    yield from (f"{id} attempted its charge {count} times" for id, count in attempts.items() if count > 1)
    if evidence.till != (counted := sum(kind_of(order) == "counted" for order in evidence.acknowledged)):
        yield f"the till counted {evidence.till} of {counted} orders"


def idempotency_keys_hold(evidence):
    """A charge has one idempotency key, across crashes and forks, and no other charge has it"""
    pairs = {(entry.label, entry.idempotency_key) for entry in evidence.ledger if entry.label.startswith("charge(")}
    for side in zip(*pairs, strict=True):
        yield from (f"{shared} goes with {count} others" for shared, count in Counter(side).items() if count > 1)


def no_stale_write(evidence):
    """No stale worker's write lands"""
    claims, ran = defaultdict(list), defaultdict(list)
    for claim in evidence.claims:
        claims[claim.run].append(claim)
        if problem := _wrong_ending(claim, evidence):
            yield f"{evidence.runs[claim.run].id}: {problem}"
    for entry in evidence.ledger:
        ran[entry.workflow_id, entry.label, entry.process].append(entry)
    for event in evidence.events:
        id = event.run and evidence.runs[event.run].id
        if event.kind == "status" and event.old != "RUNNING" and (event.old, event.new) not in _NEED_NO_CLAIM:
            yield f"{id}: {event.process} made it {event.new} while it was {event.old}"
        elif event.kind == "checkpoint":
            claim = next((claim for claim in claims[event.run] if _covers(claim, event)), None)
            if claim is None:
                yield f"{id}: {event.process} checkpointed {event.step} without holding it"
            elif event.label and not any(
                claim.began.at < entry.entered < event.at for entry in ran[id, event.label, event.process]
            ):
                yield f"{id}: {event.process} checkpointed {event.step}, which it hadn't run under that claim"


_NEED_NO_CLAIM = {("PENDING", "RUNNING"), ("WAITING", "PENDING")}


def _wrong_ending(claim, evidence):
    """Another process may only requeue a run, or give up on it, and only when its holder's lease has ended."""
    if not claim.was_taken_over:
        return "it was claimed while it was held" if claim.ended and claim.ended.new == "RUNNING" else None
    lease_end, ended = evidence.lease_ends.get(claim.began.worker), claim.ended
    is_given_up = ended.new == "ERROR" and evidence.runs[claim.run].error == "WorkflowCrashed"
    if lease_end and lease_end.number < ended.number and (ended.new == "PENDING" or is_given_up):
        return None
    return f"{ended.process} made it {ended.new} while {claim.began.process} held it"


def _covers(claim, write):
    began, ended = claim.began, claim.ended
    is_in_time = ended is None or write.number < ended.number or write.xact == ended.xact
    return began.process == write.process and began.number < write.number and is_in_time


def one_successor(evidence):
    """No workflow has two successors"""
    for id, count in Counter(run.forked_from for run in evidence.runs.values() if run.forked_from).items():
        if count > 1:
            yield f"{id} has {count} successors"


def limits_hold(evidence):
    """No limit is exceeded"""
    for measure in measure_limits(evidence):
        if measure.peak > measure.limit:
            yield f"{measure.name} reached {measure.peak}, and its limit is {measure.limit}"


def results_are_undisturbed(evidence):
    """Results are those of an undisturbed run"""
    latest = {run.id.partition("~fork")[0]: run for run in evidence.runs.values()}
    originals = [run for run in evidence.runs.values() if not run.forked_from]
    children = Counter(run.parent for run in originals)
    for order in evidence.acknowledged:
        if (run := latest.get(order)) and (run.status, run.result) != ("SUCCESS", expected.result_of(order)):
            yield f"{run.id} is {run.status} with {run.error or run.result}"
        if children[order] != expected.children_of(order):
            yield f"{order} has {children[order]} children"
    for run in evidence.runs.values():
        if run.error not in _EXPECTED_ERRORS:
            yield f"{run.id} failed with {run.error}"


def nothing_breaks_down(evidence):
    """Nothing hangs, no call is refused, and no worker exits unasked or logs a traceback"""
    yield from evidence.mishaps
    yield from (f"{name} logged a traceback" for name, log in evidence.logs.items() if "Traceback" in log)


INVARIANTS = [
    one_final_state,
    no_checkpointed_step_repeats,
    effects_happen_once,
    idempotency_keys_hold,
    no_stale_write,
    one_successor,
    limits_hold,
    results_are_undisturbed,
    nothing_breaks_down,
]


def invariants_for(evidence):
    """Each that applies to this run, with the evidence that it reads."""
    return dict.fromkeys(INVARIANTS, evidence) | dict.fromkeys(club.INVARIANTS if evidence.club else (), evidence.club)


def check(evidence):
    """The violations of each invariant that has any."""
    return {each: found for each, part in invariants_for(evidence).items() if (found := list(each(part)))}
