"""From `forkflow failures` to everyone recovered, by copying the commands that the output offers."""

import asyncio
import json
import re
import subprocess

import pytest

import forkflow
from forkflow import Filter
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import ended
from tests.terminal import bill_all, cli_fixture, shell_words  # noqa: F401


def broken(step="generate_invoice", version="v1"):
    return Billing(version, broken=[step])


async def test_an_incident_with_a_bad_fix_and_then_a_good_one(cli, client, url):
    customers = [f"c{number}" for number in range(120)]
    await bill_all(client, url, broken(), customers)
    bad_fix, fix = broken(version="v1.1"), Billing("v2")

    async with Worker(bad_fix.app, url):
        failures = await cli("failures")
        assert "120 of bill (v1) at generate_invoice" in failures.text
        assert "generate_invoice is down for c" in (await cli(*failures.offer("show"))).text
        paused = await cli(*failures.offer("fork --"), "--yes", code=6)
    failed = await client.count(Filter(version="v1.1", status="ERROR"))  # the pause may keep the last ones back
    assert re.search(r"is PAUSED. (\d+) of \1 forks failed again", paused.text) and 2 <= failed <= 20
    assert f"{failed} of bill (v1.1)" in (await cli(*paused.offer("failures --forked-in"))).text

    async with Worker(fix.app, url):
        blocked = await cli(*(await cli("failures")).offer("--from-version v1.1"), "--yes", code=4)
        standing = await cli(*blocked.offer("recoveries show"))
        cancelled = await cli(*standing.offer("recoveries cancel"))
        failures = await cli(*cancelled.offer("failures --forked-in"))
        assert f"{failed} unrecovered" in failures.text
        for line in (await cli("failures")).offers("fork --"):
            assert "is FINISHED" in (await cli(*shell_words(line), "--yes")).text

    assert (await cli("failures")).out == "No unrecovered failures.\n"
    assert sorted(customer for customer, *_ in fix.charges) == sorted(customers)
    assert fix.runs["look_up_usage"] == 0


async def test_nothing_is_forked_by_a_dry_run_or_without_a_yes(cli, client, url):
    await bill_all(client, url, broken(), ["a", "b"])
    plan = await cli("fork", "--unrecovered", "--from-step", "look_up_usage", "--reason", "it's -fixed", "--dry-run")
    assert "Plan: fork 2 of 2 selected workflows" in plan.text
    assert "look_up_usage 0 2" in plan.text
    assert "No live worker runs 'bill'" in plan.text
    assert "Add --yes" in (await cli(*plan.offer("fork"), stdin=b"yes\n", code=4)).err
    assert "Say what to fork" in (await cli("fork", "--yes", code=2)).err
    assert (await cli("fork", "a", "--dry-run", "--json")).json["plan"]["forked"] == 1
    assert await client.count() == 2

    recovery = (await cli(*plan.offer("fork"), "--yes", "--no-wait", "--json")).json["recovery"]
    assert (recovery["reason"], recovery["options"]["from_step"]) == ("it's -fixed", "look_up_usage")
    assert await client.count(Filter(forked_in=recovery["id"], status="PENDING")) == 2
    assert "nothing to fork" in (await cli(*plan.offer("fork"), "--yes")).text


async def test_a_recovery_is_steered_from_other_invocations(cli, client, url):
    await bill_all(client, url, broken(), ["a", "b", "c"])
    options = "--canary 1 --canary-timeout 1h --max-failure-rate 10% --rate 6000/m --hold-before charge --by ops"
    started = await cli("fork", "--status", "Error", *options.split(), "--yes", "--no-wait")
    (recovery,) = (await cli("recoveries", "--json")).json
    expected = {"canary": 1, "canary_timeout": 3600, "max_failure_rate": 0.1, "rate": 100, "hold_before": "charge"}
    assert recovery["options"].items() >= expected.items()
    assert "By ops" in (await cli("recoveries", "show", recovery["id"])).text
    assert "wait for a worker" in (await cli(*started.offer("watch"), "--timeout", "0", code=6)).err

    paused = await cli(*started.offer("pause"), "--reason", "Asking finance")
    assert "is PAUSED. Asking finance" in paused.text
    fix = Billing()
    async with Worker(fix.app, url):
        held = await cli(*paused.offer("resume"), code=6)
        assert "held before 'charge'" in held.text
        assert "changed since you looked" in (await cli(*paused.offer("resume"), code=4)).text
        assert "doesn't lift a hold" in (await cli("recoveries", "resume", recovery["id"][:8], code=4)).text
        assert "Add --yes" in (await cli(*held.offer("release"), code=4)).text
        assert not fix.charges
        assert "3 succeeded" in (await cli(*held.offer("release"), "--yes")).text


async def test_forks_that_fail_again_show_in_the_exit_code(cli, client, url):
    billing = broken()
    await bill_all(client, url, billing, ["a", "b", "c"])
    async with Worker(billing.app, url):
        assert "2 failed again" in (await cli("fork", "a", "b", "--yes", code=5)).text
        assert "ConnectionError: generate_invoice is down" in (await cli("fork", "c", code=5)).text


async def test_an_unknown_outcome_is_settled_either_way(cli, client, url):
    billing = Billing()
    billing.broken["charge"] = forkflow.OutcomeUnknown
    await bill_all(client, url, billing, ["paid", "unpaid", "other"])
    fix = Billing()
    async with Worker(fix.app, url):
        refused = await cli("fork", "paid", "--reason", "checked", code=4)
        assert "under the same key (may repeat an effect)" in refused.text and "rerun=" not in refused.text
        (line,) = refused.offers("--set-result")
        with pytest.raises(subprocess.CalledProcessError):
            shell_words(line)
        assert '"paid paid 77"' in (await cli(*shell_words(line.replace("<result>", "77")))).out
        await cli(*(await cli("show", "unpaid")).offer("--rerun"))

        skipped = await cli("fork", "--unrecovered", "--yes", code=4)
        assert not skipped.offers("--set-result")
        await cli(*(await cli("failures")).offer("--rerun-doubts charge"), "--yes")
    assert [customer for customer, *_ in fix.charges] == ["unpaid", "other"]


async def test_results_and_input_are_supplied_to_all_alike_or_by_id(cli, client, url, tmp_path):
    await bill_all(client, url, broken("charge"), "abcd")
    (results := tmp_path / "results.json").write_text(json.dumps({"a": {"charge": 1}, "b": {"2": 2}}))
    async with Worker(Billing().app, url):
        await cli("fork", "a", "b", "--results-from", results, "--yes")
        await cli("fork", "--unrecovered", "--from-step", 0, "--set-input", "country=DE", "--yes")
        forks = {info.forked_from: info async for info in client.list(Filter(status="SUCCESS"))}
        assert [forks[id].result for id in "ab"] == ["a paid 1", "b paid 2"]
        assert [forks[id].input["country"] for id in "cd"] == ["DE", "DE"]
        again = await cli(
            "fork", forks["c"].id, "--from-step", "send_receipt", "--unset-input", "country", "--json", "--no-wait"
        )
    assert again.json["input"] == {"customer": "c"}
    results.write_text("[1]")
    assert "by workflow id" in (await cli("fork", "a", "--results-from", results, code=2)).err


async def test_one_fork_is_shown_with_its_lineage_and_compared(cli, client, url):
    await bill_all(client, url, broken(), ["a"])
    async with Worker(Billing("v2").app, url):
        offered = (await cli("show", "a")).offer("fork")
        fork = (await cli(*offered, "--json")).json
    assert (fork["status"], fork["version"], fork["result"]) == ("SUCCESS", "v2", "a paid 10")
    refused = await cli("fork", "a", "--from-step", 0, code=4)
    assert refused.offer(fork["id"])[:2] == ["fork", fork["id"]]
    shown = await cli("show", fork["id"])
    assert "look_up_usage SUCCESS" in shown.text
    assert "inherited" in shown.text
    assert "Lineage a ERROR v1" in shown.text
    assert f"└ {fork['id']} SUCCESS v2" in shown.text
    compared = await cli(*shown.offer("compare"))
    assert "1 reused, 1 changed, 2 new" in compared.text
    assert 'was ConnectionError: generate_invoice is down for a now {"customer":"a","amount":10}' in compared.text


async def test_ids_from_a_spreadsheet_stay_text_and_unknown_ones_are_reported(cli, client, url, tmp_path):
    await bill_all(client, url, broken(), ["007", "7", "1e5"])
    (sheet := tmp_path / "my sheet.csv").write_text("Name;Workflow\r\nA;007\r\nB;1e5\r\nC;gone\r\n", "utf-8-sig")
    assert "--id-column" in (await cli("list", "--ids-from", sheet, code=3)).err
    piped = await cli("list", "-q", "--ids-from", "-", stdin=b"7\n7\n")
    assert piped.out == "7\n"

    failures = await cli("failures", "--ids-from", sheet, "--id-column", "workflow", code=3)
    for line in failures.offers("fork --", "--ids-from"):
        forked = await cli(*shell_words(line), "--yes", "--no-wait", "--json", code=3)
    assert forked.json["unknown_ids"] == ["gone"]
    assert "No workflow has 1 of the 3 ids: gone" in forked.text
    assert [info.id async for info in client.list(Filter(superseded=True))] == ["007", "1e5"]
    assert "Add --yes" in (await cli("fork", "--ids-from", "-", stdin=b"7\n", code=4)).err


async def test_the_doctor_finds_stranded_work_and_offers_to_move_it(cli, client, url):
    billing = Billing("v2")
    await client.start(billing.bill("a"), id="a", version="v1")
    assert "No worker is live" in (await cli("doctor", code=5)).text
    async with Worker(billing.app, url):
        report = await cli("doctor", code=5)
        assert "Schema forkflow is at version" in report.text
        assert "1 worker on version v2, for bill" in report.text
        assert "No live worker can run 1 of bill on version v1 in queue default" in report.text
        assert (await cli(*report.offer("list"), "-q")).out == "a\n"
        await cli(*report.offer("upgrade --"), "--yes")
        assert (await cli("doctor", "--json")).json["stranded"] == []
        assert [worker["version"] for worker in (await cli("workers", "--json")).json] == ["v2"]
        await ended(client.handle("a"))
        assert "0 all bill" in (await cli("workers")).text
    assert (await client.get("a")).status == "SUCCESS"


async def test_the_fork_that_failures_offers_settles_several_doubts_in_one_workflow(app, cli, client, url):
    attempts, both_began = [], asyncio.Barrier(2)

    @app.step(once=True)
    async def charge(cents):
        attempts.append(cents)
        if len(attempts) <= 2:
            await both_began.wait()
            raise forkflow.OutcomeUnknown("No reply came.")

    @app.workflow
    async def bill():
        await asyncio.gather(charge(1), charge(2))

    async with Worker(app, url):
        with pytest.raises(forkflow.OutcomeUnknown):
            await (await client.start(bill())).result()
        await cli(*(await cli("failures")).offer("--rerun"), "--yes")
    assert sorted(attempts) == [1, 1, 2, 2]
