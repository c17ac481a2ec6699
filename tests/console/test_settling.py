"""Effects in doubt, settled one by one or from an export, and what waits at a hold. Both front ends."""

import asyncio
import csv
import io
from dataclasses import replace
from datetime import UTC, datetime

import pytest

import forkflow
from forkflow import Doubt, Filter, InvalidArgument
from forkflow_console.settling import Reading, settle
from forkflow_workers import Worker
from tests.billing import Billing
from tests.dashboard import signed_in
from tests.support import ended
from tests.terminal import bill_all, cli_fixture  # noqa: F401

A, B, C = (f"{letter * 8}-0000-4000-8000-000000000000" for letter in "abc")
DOUBTS = [Doubt(key[0], "charge", 2, key, {"invoice": {"id": key[0] * 2}}, datetime.now(UTC)) for key in (A, B, C)]
USUAL = Reading(where=["status=succeeded"], result=["Charge ID"])
EXPORT = f"Charge ID,Status,Idempotency key,Note\n007,succeeded,{A},Müller\n008,failed,{B},\n"


@pytest.mark.parametrize(
    "export",
    [
        EXPORT.encode(),
        EXPORT.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        EXPORT.replace(",", "\t").upper().encode("cp1252"),
        f"sep=,\nPayments, March\n\n{EXPORT}".replace("\n0", "\n,,,\n\n0").encode(),
        EXPORT.replace("Idempotency key", " idempotency_key ").replace("007", '="007"').encode(),
        (EXPORT + f"007,failed,{A},\n007,Succeeded,{A},again\n").encode(),
    ],
    ids=["plain", "excel", "tabs-and-capitals", "title-and-empty-rows", "spellings", "retries"],
)
def test_an_export_gives_the_same_result_however_it_was_saved(export):
    assert settle(DOUBTS, export, USUAL).results == {"a": {"2": "007"}}
    assert settle(DOUBTS, export, Reading(rerun_missing=True)).to_rerun == ["c"]


def test_what_an_export_does_not_prove_stays_in_doubt():
    export = f"{EXPORT}009,succeeded,{A},\n,succeeded,{C},\n".encode()
    assert (found := settle(DOUBTS, export, USUAL)).results == {}
    assert found.notes == [
        "1 of charge left in doubt: several rows give different results.",
        "1 of charge left in doubt: the export says 'failed'.",
        "1 of charge left in doubt: the result's cell is empty.",
    ]
    misplaced = f"{EXPORT}009,succeeded,,see key_{C}.\n".encode()
    assert settle(DOUBTS, misplaced, Reading(rerun_missing=True)).to_rerun == []
    by_invoice = Reading(key_column="invoice", match="invoice.id", every_row=True, result=["id=ref", "cents=paid"])
    assert settle(DOUBTS, b"invoice,ref,paid\nbb,x,5\n", by_invoice).results == {"b": {"2": {"id": "x", "cents": "5"}}}


@pytest.mark.parametrize(
    ("export", "reading", "complaint"),
    [
        (EXPORT, Reading(result=["Note"]), "Say which rows took effect"),
        (EXPORT, Reading(every_row=True), "Name the column"),
        (EXPORT, Reading(where=["stauts=ok"], no_result=True), "Did you mean 'Status'"),
        (EXPORT.replace("Idempotency key", "Idempotency"), USUAL, "Did you mean 'Idempotency'"),
        (EXPORT, Reading(key_column="Note", rerun_missing=True), "No cell of the column"),
        (EXPORT, Reading(key_column="Note", match="invoice.id", rerun_missing=True), "Only an idempotency key"),
        (EXPORT + f"1,2,3,{C},x\n", Reading(rerun_missing=True), "line 4 has more cells"),
        ("", USUAL, "It is empty"),
    ],
)
def test_a_doubtful_export_is_refused_with_the_cause(export, reading, complaint):
    with pytest.raises(InvalidArgument, match=complaint):
        settle(DOUBTS, export.encode(), reading)


@pytest.fixture
async def export(client, url):
    """Of three charges that timed out: one went through, one is pending, and one never arrived."""
    billing = Billing()
    billing.broken["charge"] = TimeoutError
    await bill_all(client, url, billing, ["paid", "pending", "lost"])
    keys = {customer: key for customer, _, key in billing.charges}
    return f"Amount;Status;Idempotency Key\n77;succeeded;{keys['paid']}\n5;pending;{keys['pending']}\n".encode()


async def results(client):
    return {info.forked_from: info.result async for info in client.list(Filter(status="SUCCESS"))}


async def test_the_command_line_settles_from_an_export(cli, client, url, export, tmp_path):
    (file := tmp_path / "export.csv").write_bytes(export)
    async with Worker((fix := Billing()).app, url):
        assert "3 effects in doubt" in (await cli("doubts")).text
        assert "--where: Say which rows" in (await cli("settle", file, "--result", "amount", code=2)).text
        found = "settle", file, "--where", "status=succeeded", "--result", "amount"
        assert "the export says 'pending'" in (await cli(*found, code=4)).text
        file.write_bytes(export.replace(b"77;", b"1,077;"))
        assert "doesn't fit the code" in (await cli(*found, "--yes", code=4)).text
        file.write_bytes(export)
        await cli(*found, "--yes", "--reason", "Checked")
        await cli("settle", "-", "--rerun-missing", "--yes", stdin=export)
    assert await results(client) == {"paid": "paid paid 77", "lost": "lost paid 40"}
    assert [customer for customer, *_ in fix.charges] == ["lost"]
    assert [each["workflow_id"] for each in (await cli("doubts", "--json")).json] == ["pending"]
    assert "Checked" in (await cli("history")).text


async def test_several_calls_in_doubt_are_settled_together_and_none_repeats(app, cli, client, url):
    keys, charged, is_down = {}, [], True
    all_begun = asyncio.Barrier(8)

    @app.step(once_per="invoice")
    async def charge(invoice: str) -> str:
        if is_down:
            keys[invoice] = forkflow.current().idempotency_key
            await all_begun.wait()
            raise TimeoutError
        charged.append(invoice)
        return "new"

    @app.workflow
    async def bill(invoices: list[str], of_child: list[str]):
        return await asyncio.gather(*map(charge, invoices), *(bill([each], []) for each in of_child))

    bills = {
        "paid": (["p1", "p2"], []),
        "mixed": (["p3", "a"], []),
        "lost": (["b", "c"], []),
        "parent": (["d"], ["p4"]),
    }
    async with Worker(app, url):
        for handle in [await client.start(bill(*bills[id]), id=id) for id in bills]:
            await ended(handle)
        for child in [each async for each in client.list(Filter(parent="parent"))]:
            await ended(client.handle(child.id))
        is_down = False
        export = "id,idempotency key\n" + "".join(f"{name},{key}\n" for name, key in keys.items() if name[0] == "p")
        settle = "settle", "-", "--every-row", "--result", "id", "--yes"
        shown = await cli(*settle, "--rerun-missing", stdin=export.encode())
        assert "1 of charge left in doubt: its workflow has children" in shown.text
        assert await results(client) == {"mixed": ["p3", "new"], "lost": ["new", "new"]}
        await cli(*settle, "--id", "paid", stdin=export.encode())
    assert (await results(client))["paid"] == ["p1", "p2"]
    assert sorted(charged) == ["a", "b", "c"]


def test_a_workflow_with_a_call_left_in_doubt_is_not_counted_as_settled():
    doubts = [replace(doubt, workflow_id="w", position=at) for at, doubt in enumerate(DOUBTS[::2])]
    for reading in (USUAL, Reading(rerun_missing=True)):
        found = settle(doubts, EXPORT.encode(), reading)
        assert (found.results, found.to_rerun) == ({}, [])
        assert all("left in doubt" in note for note in found.notes)


async def test_the_dashboard_settles_from_an_export_and_one_by_one(client, url, export):
    async def upload(**fields):
        page = await visitor.open("/doubts")
        return await visitor.press(page, "Plan from the export", fields, files={"export": ("export.csv", export)})

    async def confirm(plan):
        await client.recovery((await visitor.press(plan, "Fork 1 workflow")).url.params["id"]).finished()

    async with Worker((fix := Billing()).app, url), signed_in(client) as visitor:
        assert "Rows that took effect: Say which" in (await upload(result="Amount")).text
        plan = await upload(where="status=succeeded", result="Amount")
        assert 'paid charge no result "77"' in plan.text and "1 of charge left in doubt: not in the export" in plan.text
        await confirm(plan)
        await confirm(await upload(which="missing"))
        plan = await visitor.click(await visitor.open("/doubts"), "It took effect")
        plan = await visitor.press(plan, "Update the plan", {"fork.results": "2=5"})
        await client.handle((await visitor.press(plan, "Fork this workflow")).url.params["id"]).result()
        assert "No effect is in doubt" in (await visitor.open("/doubts")).text
    assert await results(client) == {"paid": "paid paid 77", "pending": "pending paid 5", "lost": "lost paid 40"}
    assert [customer for customer, *_ in fix.charges] == ["lost"]


async def test_held_calls_are_summarised_by_field_and_exported_as_text(cli, client, url, tmp_path):
    await bill_all(client, url, Billing(broken=["charge"]), ["=1+1", "Zoë;@x"])
    await bill_all(client, url, Billing(broken=["generate_invoice"]), ["-3"])
    async with Worker(Billing(rate=11).app, url):
        recovery = await client.fork_many(Filter(status="ERROR"), "generate_invoice", hold_before="charge")
        await recovery.finished()
    shown = await cli("recoveries", "held", recovery.id[:8], "--csv", tmp_path / "held.csv")
    assert (
        "2 changed, 1 not called by its source" in shown.text
        and "invoice.amount 3 2 22 66 132 100 40 → 44" in shown.text
    )
    assert (await cli("recoveries", "held", recovery.id, "--json")).json["summary"]["fields"][0]["total"] == "132"
    async with signed_in(client) as visitor:
        page = await visitor.click(await visitor.open("/recovery", id=recovery.id[:8]), "Check the held calls")
        assert "invoice.amount 3 2 22 66 132 100 40 → 44" in page.text
        assert len((await visitor.click(page, "Changed 2")).rows) == 2
        assert "It is held before charge" in (await visitor.click(page, "Zoë")).text
        download = (await visitor.http.get(page.all("a", "Download")[0]["href"])).content
    assert download == (tmp_path / "held.csv").read_bytes()
    rows = list(csv.DictReader(io.StringIO(download.decode("utf-8-sig"))))
    assert [(row["invoice.customer"], row["invoice.amount"], row["invoice.amount (source)"]) for row in rows] == [
        ("'=1+1", "44", "40"),
        ("Zoë;@x", "66", "60"),
        ("'-3", "22", ""),
    ]
    assert rows[0]["source id"] == "'=1+1"
