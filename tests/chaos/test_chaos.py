"""A short chaos run, and proof that its checker can fail: on doctored evidence, and on a sabotaged engine."""

import random
from dataclasses import replace
from functools import partial

import pytest

from tests.chaos import checks, gauges
from tests.chaos.club import provider
from tests.chaos.club.doctoring import doctored
from tests.chaos.doctoring import DOCTORS, crowd
from tests.chaos.failover import fail_over
from tests.chaos.faults import FAULTS, Fault, faults_named
from tests.chaos.ledger import Entry, Ledger, Provider
from tests.chaos.limits import measure_limits
from tests.chaos.report import consequences, report
from tests.chaos.stage import Plan, play
from tests.support import until

pytestmark = pytest.mark.timeout(700)

_TAKEOVERS = """
    SELECT count(*) FROM (
        SELECT old, process, lag(process) OVER (PARTITION BY run ORDER BY number) AS holder
        FROM chaos.event WHERE kind = 'status'
    ) AS change
    WHERE old = 'RUNNING' AND process IS DISTINCT FROM holder
"""
_TRIES = 5  # a sabotage shows only if a race goes one way


async def until_chance_has_given_everything(stage):
    """What the assertions need, and the faults nearly always bring about by themselves."""

    def has_verified():
        files = (stage.rig.folder / provider.FOLDER).iterdir()
        return any(entry.event == "void" for file in files for entry in Ledger(file).entries())

    chance = random.Random(stage.plan.seed)
    while not await stage.observer.value(_TAKEOVERS):
        await stage.strike(faults_named("SIGKILL")[0], chance)
    await stage.keep_busy_until(stage.rig.races)
    await stage.keep_busy_until(has_verified)
    for rows in ("chaos.upgrade", "chaos.deletion WHERE is_parent_live"):
        await stage.keep_busy_until(partial(stage.observer.value, f"SELECT count(*) FROM {rows}"))


def play_until_caught(plan, invariant, folder):
    """The evidence of the first run that breaks the invariant."""
    for number in range(_TRIES):
        (own := folder / str(number)).mkdir()
        evidence = play(replace(plan, seed=plan.seed + number), own)
        if invariant in checks.check(evidence):
            return evidence
    return pytest.fail(f"{invariant.__name__} held in {_TRIES} runs. Does the sabotage still apply? {evidence.mishaps}")


def test_every_invariant_holds_under_every_kind_of_fault_until_the_evidence_is_doctored(tmp_path):
    plan = Plan(seed=1, workflows=1500, faults=len(FAULTS), time_limit=600, encore=until_chance_has_given_everything)
    evidence = play(plan, tmp_path)
    violations = checks.check(evidence)
    summary = report(evidence, violations)
    assert not violations, summary
    assert {strike.fault for strike in evidence.strikes if strike.in_flight} == {fault.name for fault in FAULTS}
    assert consequences(evidence)["takeovers"] and evidence.races, summary

    assert [doctor for doctor, invariant in DOCTORS.items() if not list(invariant(doctor(evidence)))] == []
    assert len(list(checks.limits_hold(crowd(evidence)))) == len(list(measure_limits(evidence))) == 8
    assert evidence.club.verified and any(each.is_parent_live for each in evidence.club.deletions), summary
    assert [name for name, invariant, club in doctored(evidence.club) if not list(invariant(club))] == []


def test_the_checker_catches_a_failover_to_an_asynchronous_standby(tmp_path):
    async def strike(stage, slot, chance):
        async def start_more():
            stage.application.allow(1)
            await until(lambda: len(stage.application.acknowledged) == stage.application.allowed)

        await fail_over(stage, start_more, is_synchronous=False)

    plan = Plan(
        seed=4,
        workflows=100,
        faults=1,
        workers=2,
        kinds=[Fault("failover", "database", strike)],
        give_up_if="SELECT timeline_id > 1 FROM pg_control_checkpoint()",
    )
    evidence = play(plan, tmp_path)
    assert any("was acknowledged" in line for line in checks.one_final_state(evidence)), evidence.mishaps


def test_the_checker_catches_an_engine_with_no_fence(tmp_path):
    plan = Plan(
        seed=2,
        workflows=300,
        faults=2,
        kinds=faults_named("SIGSTOP")[:1],
        app="tests.chaos.unfenced:app",
        give_up_if="SELECT count(*) > 0 FROM chaos.event WHERE old = 'SUCCESS'",
        patience=30,
    )
    evidence = play_until_caught(plan, checks.no_stale_write, tmp_path)
    assert any("no fence" in log for log in evidence.logs.values()), "The sabotage no longer applies. Mend unfenced.py."


def test_the_checker_catches_a_schema_with_no_successor_index(tmp_path):
    plan = Plan(
        seed=3,
        workflows=800,
        faults=0,
        workers=2,
        sabotage="DROP INDEX forkflow.run_successor; CREATE INDEX ON forkflow.run (supersedes)",
        give_up_if="SELECT count(supersedes) > count(DISTINCT supersedes) FROM forkflow.run",
    )
    evidence = play_until_caught(plan, checks.one_successor, tmp_path)
    sources = [run.forked_from for run in evidence.runs.values() if run.forked_from]
    assert len(sources) > len(set(sources))


def test_a_charge_that_arrives_after_its_void_takes_no_effect(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    ledger.append(Entry("charged", "early", 1))
    assert (ledger.void("late"), ledger.void("early")) == (False, True)
    ledger.append(Entry("charged", "late", 2))
    assert not ledger.void("late")
    assert [charge.workflow_id for charge in Provider(ledger.entries()).charges] == ["early"]


@pytest.mark.parametrize("gauge", gauges.HEADLINES, ids=lambda gauge: gauge.name)
def test_the_soak_tells_growth_from_a_sawtooth_after_a_warm_up(gauge):
    assert gauge.is_flat([*range(0, 100, 10), *[80, 90, 100, 70] * 5])
    assert not gauge.is_flat(list(range(0, 300, 10)))
