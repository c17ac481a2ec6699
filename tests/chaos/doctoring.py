"""Ways to falsify the evidence of a good run, each of which the checker must notice."""

from dataclasses import replace

from tests.chaos import checks
from tests.chaos.ledger import Provider

DOCTORS = {}


def breaks(invariant):
    def register(doctor):
        DOCTORS[doctor] = invariant
        return doctor

    return register


def first(items, **fields):
    return next(item for item in items if all(getattr(item, name) == value for name, value in fields.items()))


def with_run(evidence, run, **changes):
    runs = {key: each._replace(**changes) if each is run else each for key, each in evidence.runs.items()}
    return replace(evidence, runs=runs)


def with_event(evidence, event, **changes):
    return replace(evidence, events=[each._replace(**changes) if each is event else each for each in evidence.events])


def with_repeat(evidence, entry, **changes):
    return replace(evidence, ledger=[*evidence.ledger, entry._replace(**changes)])


def a_success(evidence):
    return first(evidence.events, kind="status", new="SUCCESS")


def a_step(evidence, name):
    return next(entry for entry in evidence.ledger if entry.event == "began" and entry.label.startswith(name))


def a_charge(evidence):
    return Provider(evidence.ledger).charges[-1]


@breaks(checks.one_final_state)
def lose_a_start(evidence):
    return replace(evidence, acknowledged=[*evidence.acknowledged, "plain-lost"])


@breaks(checks.one_final_state)
def leave_one_waiting(evidence):
    return with_run(evidence, evidence.runs[a_success(evidence).run], status="WAITING")


@breaks(checks.one_final_state)
def rewrite_an_outcome(evidence):
    return replace(evidence, events=[*evidence.events, a_success(evidence)._replace(old="SUCCESS", new="ERROR")])


@breaks(checks.no_checkpointed_step_repeats)
def repeat_a_checkpointed_step(evidence):
    return with_repeat(evidence, a_step(evidence, "pack(nap"), entered=evidence.events[-1].at + 1)


@breaks(checks.no_checkpointed_step_repeats)
def repeat_a_step_whose_checkpoint_was_lost(evidence):
    repeated = with_repeat(evidence, a_step(evidence, "quote(plain"), entered=evidence.events[-1].at + 1)
    return replace(repeated, events=[])


@breaks(checks.no_checkpointed_step_repeats)
def repeat_a_step_in_one_execution(evidence):
    return with_repeat(evidence, a_step(evidence, "reserve"))


@breaks(checks.effects_happen_once)
def charge_twice(evidence):
    return with_repeat(evidence, a_charge(evidence), workflow_id="another fork")


@breaks(checks.effects_happen_once)
def lose_a_charge(evidence):
    label = a_charge(evidence).label
    return replace(evidence, ledger=[entry for entry in evidence.ledger if entry.label != label])


@breaks(checks.effects_happen_once)
def attempt_a_charge_twice(evidence):
    return with_repeat(evidence, a_step(evidence, "charge"))


@breaks(checks.effects_happen_once)
def book_twice(evidence):
    return replace(evidence, bookings=[*evidence.bookings, evidence.bookings[0]])


@breaks(checks.idempotency_keys_hold)
def change_a_key(evidence):
    return with_repeat(evidence, a_charge(evidence), idempotency_key="another")


@breaks(checks.no_stale_write)
def checkpoint_as_a_stranger(evidence):
    return with_event(evidence, first(evidence.events, kind="checkpoint"), process="stranger")


@breaks(checks.no_stale_write)
def finish_as_a_stranger(evidence):
    return with_event(evidence, a_success(evidence), process="stranger")


@breaks(checks.no_stale_write)
def checkpoint_from_an_earlier_claim(evidence):
    return replace(evidence, ledger=[entry._replace(entered=0) for entry in evidence.ledger])


@breaks(checks.no_stale_write)
def take_over_from_a_live_worker(evidence):
    return replace(evidence, events=[event for event in evidence.events if event.kind != "lease ended"])


@breaks(checks.one_successor)
def fork_twice(evidence):
    fork = next(run for run in evidence.runs.values() if run.forked_from)
    return replace(evidence, runs={**evidence.runs, 0: fork._replace(id="twin")})


@breaks(checks.results_are_undisturbed)
def change_a_result(evidence):
    return with_run(evidence, first(evidence.runs.values(), queue="narrow", status="SUCCESS"), result=[])


@breaks(checks.results_are_undisturbed)
def fail_for_the_databases_sake(evidence):
    return with_run(evidence, first(evidence.runs.values(), status="ERROR"), error="DatabaseUnavailable")


@breaks(checks.nothing_breaks_down)
def log_a_traceback(evidence):
    return replace(evidence, logs={"worker-1": "Traceback (most recent call last):"})


def crowd(evidence):
    """Breaks every limit: all the workflows start at the beginning, and no claim or step ends before the end."""
    end = evidence.events[-1].at
    ledger = [entry._replace(at=end) if entry.event == "ended" else entry for entry in evidence.ledger]
    starts = {claim.run: claim.began._replace(at=0, began_at=0) for claim in evidence.claims}
    return replace(evidence, ledger=ledger, events=list(starts.values()))
