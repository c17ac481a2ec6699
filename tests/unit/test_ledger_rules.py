"""What a call of an effect may do, given the entries that the ledger holds."""

import pytest

from forkflow.model.ledger import Action, Answer, Entry, Question, Ruling, decide

CALL = Question(
    root=1, lineage=1, call=7, seq=None, identity=10, digest=10, key="new", steps='["charge"]',
    once_per=None, undoes=None, once_per_steps=None,
)  # fmt: skip
ONCE_PER = CALL._replace(once_per="customer")
RELEASED = Entry(
    identity=10, key="old", step="charge", state="DONE", ruling=None, digest=10, arguments="{}", undoes=None,
    lineage=1, call=7, seq=3, is_released=True, is_under_way=False, revision=1, workflow_id="order", result="1",
    is_supplied=False, made_by=1, dropped_by=2,
)  # fmt: skip
UNCLAIMED = RELEASED._replace(identity=20, digest=20, key="other", call=8)


def decided(question, *matches, unclaimed=(), **options):
    return decide(question, Answer(list(matches), list(unclaimed)), lambda seq: True, **options)


@pytest.mark.parametrize(
    ("question", "changes", "action"),
    [
        (CALL, {}, Action.REUSE),
        (CALL, {"lineage": 2, "call": 9}, Action.REUSE),
        (CALL, {"ruling": Ruling.WAIVED}, Action.REUSE),
        (CALL, {"ruling": Ruling.UNSURE}, Action.OTHER_ARGUMENTS),
        (CALL, {"state": "FAILED"}, Action.ATTEMPT),
        (CALL, {"state": "UNKNOWN"}, Action.SETTLE),
        (CALL, {"state": "STARTED"}, Action.SETTLE),
        (CALL, {"state": "UNKNOWN", "ruling": Ruling.RERUN}, Action.ATTEMPT),
        (CALL._replace(seq=3), {"state": "STARTED", "is_released": False, "is_under_way": True}, Action.SETTLE),
        (ONCE_PER, {"is_released": False}, Action.REUSE),
        (ONCE_PER, {"digest": 11}, Action.OTHER_ARGUMENTS),
        (ONCE_PER, {"state": "STARTED", "is_released": False, "is_under_way": True}, Action.WAIT),
        (ONCE_PER, {"state": "UNKNOWN", "is_released": False, "lineage": 2}, Action.OTHERS_DOUBT),
        (ONCE_PER, {"state": "UNKNOWN", "digest": 11}, Action.OTHERS_DOUBT),
    ],
)
def test_a_call_takes_the_entry_with_its_identity(question, changes, action):
    entry = RELEASED._replace(**changes)
    assert decided(question, entry) == (action, entry)


@pytest.mark.parametrize(
    "changes", [{"is_released": False}, {"state": "UNDONE"}, {"ruling": Ruling.UNDONE}, {"ruling": Ruling.RERUN}]
)
def test_a_claimed_or_spent_entry_leaves_the_call_a_new_effect(changes):
    assert decided(CALL, RELEASED._replace(**changes)) == (Action.ATTEMPT, None)


def test_a_result_is_preferred_to_a_failure_and_the_one_in_place_to_others():
    failed, moved = RELEASED._replace(state="FAILED"), RELEASED._replace(call=9)
    assert decided(CALL, failed, moved) == (Action.REUSE, moved)
    assert decided(CALL, moved, RELEASED) == (Action.REUSE, RELEASED)


def test_an_unclaimed_effect_stops_only_a_new_one():
    failed = RELEASED._replace(state="FAILED")
    assert decided(CALL, unclaimed=[UNCLAIMED]) == (Action.UNCLAIMED, UNCLAIMED)
    assert decided(CALL, unclaimed=[UNCLAIMED], since=2) == (Action.ATTEMPT, None)
    assert decided(CALL, failed, unclaimed=[UNCLAIMED]) == (Action.ATTEMPT, failed)
    assert decided(CALL, RELEASED, unclaimed=[UNCLAIMED]) == (Action.REUSE, RELEASED)


def test_trust_reaches_only_the_same_once_per_identity():
    changed = RELEASED._replace(digest=11)
    assert decided(ONCE_PER, changed, is_trusted=True) == (Action.REUSE, changed)
    assert decided(CALL, unclaimed=[UNCLAIMED], is_trusted=True) == (Action.UNCLAIMED, UNCLAIMED)


def test_allow_new_never_repeats_an_identity():
    assert decided(ONCE_PER, RELEASED._replace(digest=11), since=2)[0] is Action.OTHER_ARGUMENTS


def test_an_unreadable_call_neither_takes_a_released_result_nor_runs_beside_it():
    assert decided(CALL._replace(is_readable=False), RELEASED, unclaimed=[RELEASED]) == (Action.UNCLAIMED, RELEASED)


def test_undoing_a_repeat_is_a_new_effect():
    refund = RELEASED._replace(undoes="first charge")
    assert decided(CALL._replace(undoes="first charge"), refund) == (Action.REUSE, refund)
    assert decided(CALL._replace(undoes="second charge"), refund) == (Action.ATTEMPT, None)


@pytest.mark.parametrize("state", ["FAILED", "UNDONE"])
def test_a_new_try_goes_on_unless_a_later_fork_did_it_another_way(state):
    tried, since = RELEASED._replace(state=state), UNCLAIMED._replace(made_by=2)
    assert decided(CALL, tried, unclaimed=[UNCLAIMED])[0] is Action.ATTEMPT
    assert decided(CALL, tried, unclaimed=[since]) == (Action.UNCLAIMED, since)


def test_allow_new_does_not_answer_for_the_forks_own_effects():
    own = UNCLAIMED._replace(made_by=2)
    assert decided(CALL, unclaimed=[own], since=2) == (Action.UNCLAIMED, own)
