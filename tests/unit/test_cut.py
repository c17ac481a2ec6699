"""Which checkpoints a fork keeps, what it tells the ledger, and when it is refused."""

import pytest

from forkflow import ForkRefused, Remedy
from forkflow.forks.request import Request
from forkflow.model.checkpoint import ERROR, NOTHING, PATCH, SUCCESS, TIMER, UNKNOWN, Checkpoint, Verdict
from forkflow.model.cut import Source, cut
from forkflow.model.ledger import Ruling
from forkflow.model.rules import Rules


def call(name, status=SUCCESS, **fields):
    return Checkpoint(0, "", name, 0, status, name == "charge", 0, None, None)._replace(**fields)


def history(*calls, **fields):
    """The calls ran one after another. The first error was fatal, and what follows it is clean-up."""
    rows = []
    for before, row in enumerate(calls):
        occurrence = sum(each.name == row.name for each in rows)
        rows.append(row._replace(seq=before + 1, began_after=before, occurrence=occurrence))
    fatal = tuple(row.seq for row in rows if row.status == ERROR)[:1]
    return Source(rows, Verdict(fatal, tuple(row.seq for row in rows if fatal and row.seq > fatal[0])), **fields)


def names(rows):
    return [row.name for row in sorted(rows)]


def rulings(made):
    return {row.seq: ruling for row, ruling in made.rulings.items()} | {
        row.seq: meaning.ruling(row) for row, meaning in made.reruns.items()
    }


FAILED = (call("price"), call("charge"), call("label"), call("ship", ERROR))
IN_DOUBT = (call("charge"), call("charge", UNKNOWN))


@pytest.mark.parametrize(("from_step", "kept"), [(None, 3), ("ship", 3), ("label", 2), (2, 2), ("price", 0), (0, 0)])
def test_a_cut_keeps_what_came_before_and_repeats_no_effect(from_step, kept):
    made = cut(history(*FAILED), Rules(from_step))
    assert names(made.kept) == ["price", "charge", "label"][:kept]
    assert not made.reruns and not made.rulings


@pytest.mark.parametrize(
    ("calls", "rules", "reason"),
    [
        (FAILED, Rules("prize"), "step_not_reached"),
        (FAILED, Rules(4), "step_not_reached"),
        (FAILED, Rules(undone=["ship"]), "step_not_reached"),
        (FAILED, Rules("charge"), "effect_kept"),
        (FAILED, Rules(1), "effect_kept"),
        ((*FAILED, call("refund")), Rules(), "compensated"),
        ((*FAILED, call("refund"), call("alert")), Rules(discard=["alert"]), "compensated"),
        ((call("charge"), *FAILED), Rules(undone=["charge"]), "ambiguous_result"),
        ((call("charge"), *FAILED), Rules("label", every_call=True, undone=["charge"]), "ambiguous_result"),
        ((call("charge"), *FAILED), Rules(undone=["charge"], undone_all=["label"]), "ambiguous_result"),
        (FAILED, Rules("charge", rerun_doubts=["charge"]), "effect_kept"),
        (IN_DOUBT, Rules(rerun_doubts=["label"]), "outcome_unknown"),
        (IN_DOUBT, Rules(), "outcome_unknown"),
        (IN_DOUBT, Rules(0, trust_checkpoints=True, allow_new=["charge"]), "outcome_unknown"),
    ],
)
def test_a_refusal_has_a_reason_and_remedies(calls, rules, reason):
    with pytest.raises(ForkRefused) as raised:
        cut(history(*calls), rules)
    assert raised.value.reason == reason and raised.value.remedies


def test_rerun_doubts_never_repeats_a_success():
    assert not cut(history(*FAILED), Rules(0, rerun_doubts=["charge"])).reruns
    assert rulings(cut(history(*IN_DOUBT), Rules(0, rerun_doubts=["charge"]))) == {2: Ruling.RERUN}


def test_undone_all_leaves_the_good_calls_of_from_step_alone():
    made = cut(history(call("ship"), call("charge"), *FAILED), Rules("ship", undone_all=["charge"]))
    assert (names(made.kept), rulings(made)) == (["ship"], {2: Ruling.UNDONE, 4: Ruling.UNDONE})


@pytest.mark.parametrize(
    "mistake",
    [
        {"from_step": "prize"},
        {"from_step": 9},
        {"undone": ["charge", "shop"]},
        {"undone": [9, "charge"]},
        {"undone": ["charge", "price"]},
    ],
    ids=str,
)
def test_a_remedy_for_a_mistake_keeps_what_else_was_undone(mistake):
    request = Request(Rules(**{"undone": ["charge"]} | mistake), None, False, {})
    with pytest.raises(ForkRefused) as raised:
        cut(history(call("price"), *FAILED), request.rules)
    remedies = request.completed(raised.value, "order").remedies
    assert remedies
    for remedy in remedies:
        assert rulings(cut(history(call("price"), *FAILED), Rules(**remedy.options))) == {3: Ruling.UNDONE}


def test_every_call_does_not_follow_a_remedy_to_another_step():
    refusal = ForkRefused("", "").offering(Remedy({"from_step": "price"}, ""))
    (remedy,) = Request(Rules("ship", every_call=True), None, False, {}).completed(refusal, "order").remedies
    assert remedy.options == {"from_step": "price"}


def test_a_recovery_s_remedy_for_doubt_repeats_nothing_in_its_other_members():
    request = Request(Rules(0), None, False, {})
    with pytest.raises(ForkRefused) as raised:
        cut(history(*IN_DOUBT), request.rules)
    rules = Rules(**request.completed(raised.value, None).remedies[-1].options)
    assert rulings(cut(history(*IN_DOUBT), rules)) == {2: Ruling.RERUN}
    assert not rulings(cut(history(*FAILED), rules))


def test_rerun_repeats_an_effect_only_after_the_cut():
    assert names(cut(history(*FAILED), Rules("charge", rerun=["charge"])).reruns) == ["charge"]
    assert not cut(history(*FAILED), Rules(rerun=["charge"])).reruns


@pytest.mark.parametrize("from_step", [None, 0])
def test_rerun_for_a_call_in_doubt_reaches_no_other(from_step):
    made = cut(history(*IN_DOUBT), Rules(from_step, rerun=["charge"]))
    assert rulings(made) == {2: Ruling.RERUN}


def test_a_supplied_result_goes_to_the_call_in_doubt():
    assert [row.seq for row in cut(history(*IN_DOUBT), Rules(), ["charge"]).supplied] == [2]


def test_a_call_that_can_be_verified_stays_for_the_fork():
    source = history(*IN_DOUBT, verifiable=["charge"])
    assert cut(source, Rules()).kept == source.rows


@pytest.mark.parametrize(
    ("undoes", "rules", "kept", "ruled"),
    [
        (2, Rules(), ["price"], {}),
        (NOTHING, Rules(), ["price", "charge", "label"], {}),
        (None, Rules(discard=["refund"]), ["price", "charge", "label"], {}),
        (None, Rules(undone=["charge"]), ["price"], {2: Ruling.UNDONE}),
    ],
)
def test_the_cut_moves_back_to_what_was_undone(undoes, rules, kept, ruled):
    made = cut(history(*FAILED, call("refund", undoes=undoes)), rules)
    assert (names(made.kept), rulings(made)) == (kept, ruled)


def test_a_branch_tells_the_ledger_nothing():
    assert not cut(history(*IN_DOUBT), Rules(branch=True, rerun=["charge"])).reruns


def test_markers_stay_and_so_do_timers_before_the_cut():
    source = history(call("early", TIMER), call("price"), call("late", TIMER), call("patch", PATCH), *FAILED[1:])
    assert names(cut(source, Rules("price")).kept) == ["early", "patch"]


def test_a_supplied_result_keeps_the_timer_that_led_to_its_call():
    timer, after_timer = call("sleep", TIMER, task="2"), call("charge", UNKNOWN, task="2", within="2@0")
    rows = [timer._replace(seq=1), call("charge", UNKNOWN, task="1", within="1@0")._replace(seq=2)]
    rows.append(after_timer._replace(seq=3, began_after=1))
    assert names(cut(Source(rows), Rules(rerun=["charge"]), ["\t1"]).kept) == ["sleep"]


@pytest.mark.parametrize(("from_step", "repair", "restart"), [(None, {5}, set()), (0, set(), {5})])
def test_a_failed_child_is_repaired_unless_the_cut_is_before_it(from_step, repair, restart):
    began = call("pay", "WAITING", kind="child", spawn_id=5, seq=1)
    source = Source([began, began._replace(seq=2, status=ERROR)], Verdict((2,)))
    children = cut(source, Rules(from_step)).children
    assert (children.repair, children.restart) == (repair, restart)
