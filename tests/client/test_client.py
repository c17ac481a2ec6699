"""Starting, selecting and looking at workflows."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import ended


async def test_the_same_id_gives_the_same_workflow_unless_its_name_or_input_differs(client):
    bill = Billing().bill
    await asyncio.gather(*(client.start(bill("c1"), id="a") for _ in range(10)))
    await client.start(Call("bill", customer="c1"), id="a")
    await client.start(bill(country="US", customer="c1"), id="a")
    with pytest.raises(forkflow.IdConflict, match="another input"):
        await client.start(bill("c2"), id="a")
    with pytest.raises(forkflow.IdConflict, match="named 'bill'"):
        await client.start(Call("refund", customer="c1"), id="a")
    with pytest.raises(forkflow.IdConflict, match="'b' already belongs"):
        await client.start_many([bill("c1").options(id="b"), bill("c2").options(id="b")])
    assert [(info.id, info.input) async for info in client.list()] == [(id, {"customer": "c1"}) for id in "ab"]


async def test_start_many_streams_any_iterable_and_may_be_repeated(client):
    def calls(count):
        return (Call("flow", number=number).options(id=f"n{number}") for number in range(count))

    async def streamed():
        for call in calls(3500):
            yield call
            if call.arguments["number"] == 3400:
                assert await client.count() >= 2500

    assert await client.start_many([]) == []
    assert [handle.id for handle in await client.start_many(calls(2500))] == [f"n{n}" for n in range(2500)]
    assert len(await client.start_many(streamed())) == 3500
    assert [info.input["number"] async for info in client.list()] == list(range(3500))


async def test_filters_select_the_same_for_list_and_count(client, url):
    billing = Billing(broken=[("charge", "c2"), ("send_receipt", "c33")])
    billing.broken["generate_invoice", "c4"] = KeyError
    bill, before = billing.bill, datetime.now(UTC) - timedelta(minutes=10)
    handles = await client.start_many(
        [
            bill("c1", "DE").options(id="a_1", attributes={"tier": "gold", "tags": ["x", "y"]}),
            bill("c2", "DE").options(id="a_2", queue="slow"),
            bill("c33").options(id="ab3"),
            bill("c4").options(id="b%4"),
        ]
    )
    await client.start(Call("other", customer={"country": "DE", "name": "x"}), id="other", version="v9")
    async with Worker(billing.app, url):
        await asyncio.gather(*map(ended, handles))
    fork = (await client.fork("a_2")).id
    everything = ["a_1", "a_2", "ab3", "b%4", "other", fork]

    for filter, expected in [
        (Filter(), everything),
        (Filter(workflow=bill, status=["success", forkflow.Status.PENDING]), ["a_1", fork]),
        (Filter(workflow=["other", "none"]), ["other"]),
        (Filter(version="v9"), ["other"]),
        (Filter(queue="slow"), ["a_2", fork]),
        (Filter(ids=(id for id in ["ab3", "nobody"])), ["ab3"]),
        (Filter(ids=[]), []),
        (Filter(id_prefix="a_"), ["a_1", "a_2", fork]),
        (Filter(id_prefix="b%"), ["b%4"]),
        (Filter(created_after=before), everything),
        (Filter(created_before=before), []),
        (Filter(finished_after=before, finished_before=before + timedelta(hours=1)), everything[:4]),
        (Filter(failed_step=["charge", billing.generate_invoice]), ["a_2", "b%4"]),
        (Filter(error="KeyError"), ["b%4"]),
        (Filter(error=OSError), ["a_2", "ab3"]),
        (Filter(error="down for c33"), ["ab3"]),
        (Filter(error="'; DROP TABLE run; --"), []),
        (Filter(attributes={"tags": ["y"]}), ["a_1"]),
        (Filter(input={"country": "DE"}), ["a_1", "a_2", fork]),
        (Filter(input={"customer": {"country": "DE"}}), ["other"]),
        (Filter(step_result={"look_up_usage": {"country": "DE"}}), ["a_1", "a_2", fork]),
        (Filter(step_result={"look_up_usage": {"units": 3}, "charge": 30}), ["ab3"]),
        (Filter(superseded=True), ["a_2"]),
        (Filter(status="ERROR", superseded=False), ["ab3", "b%4"]),
    ]:
        assert [info.id async for info in client.list(filter)] == expected, filter
        assert await client.count(filter) == len(expected)

    assert await client.cancel(Filter(input={"country": "DE"})) == 1
    assert (await client.get(fork)).status == "CANCELLED"


async def test_the_views_show_json_and_inherited_steps_as_the_forks_own(client, url, sql):
    billing = Billing(broken=["charge"])
    async with Worker(billing.app, url):
        await ended(await client.start(billing.bill("c7", "DE"), id="bill"))
        ids = await sql.fetchval("""
            SELECT array_agg(id) FROM forkflow.workflows
            WHERE input ->> 'country' = 'DE' AND error ->> 'type' = 'ConnectionError' AND forked_to IS NULL
        """)
        billing.broken.clear()
        recovery = await client.fork_many(Filter(ids=ids))
        await recovery.finished()
    rows = await sql.fetch("""
        SELECT name, inherited, step.result ->> 'amount', recovery, input ->> 'customer'
        FROM forkflow.workflows JOIN forkflow.steps AS step ON workflow_id = id
        WHERE forked_from = 'bill' AND position IN (1, 2) ORDER BY position
    """)
    assert list(map(tuple, rows)) == [
        ("generate_invoice", True, "20", recovery.id, "c7"),
        ("charge", False, None, recovery.id, "c7"),
    ]


async def test_bad_calls_name_their_cause_and_start_nothing(client):
    billing = Billing()
    bill = billing.bill
    for attempt, complaint in [
        (lambda: client.start(bill), r"Call it first, as in bill\(\.\.\.\)"),
        (lambda: client.start("bill"), "Expected a call"),
        (lambda: client.start(bill(42)), r"input\.customer is an int"),
        (lambda: client.start(Call("bill", customer=object())), r"input\.customer is an object"),
        (lambda: client.start(bill("c"), id="x" * 256), "1 to 255 characters"),
        (lambda: client.start(bill("c"), id=7), "must be a string"),
        (lambda: client.start(bill("c"), id="a~fork1"), "marks the ids of forks"),
        (lambda: client.start(bill("c"), priority=2**31), "whole number"),
        (lambda: client.start(bill("c"), delay=float("inf")), "at most 100 years"),
        (lambda: client.start(bill("c"), attributes=["a"]), "mapping"),
        (lambda: client.start_many(bill("c")), "For one, use start"),
        (lambda: bill("c"), "client.start"),
        (lambda: client.get("nobody"), "no workflow with the id 'nobody'"),
        (lambda: client.steps("nobody"), "no workflow"),
        (lambda: client.cancel("nobody"), "no workflow"),
        (lambda: client.handle("nobody").result(), "no workflow"),
        (lambda: client.handle("nobody").latest(), "no workflow"),
        (lambda: client.recovery("nothing").progress(), "no recovery"),
        (lambda: client.count(Filter(recovery="typo")), "no recovery"),
        (lambda: client.fork_many(Filter(), input={"typo": {}}), "'typo', which the filter doesn't select"),
        (lambda: client.handle("a", "bill"), "the workflow itself"),
        (lambda: client.start(bill("c"), debounce=5), "needs a dedupe key"),
        (lambda: client.start(bill("c"), connection="url"), "asyncpg connection"),
        (lambda: client.send("nobody", "topic"), "no workflow"),
        (lambda: client.queue("q").update(concurency=1), "Did you mean 'concurrency'"),
        (lambda: client.schedule("none").pause(), "There is no schedule"),
        (lambda: forkflow.sleep(1), "only in a workflow's own code"),
        (lambda: client.count("bill"), r"Filter\(ids="),
        (lambda: client.fork_many(["a"]), r"Filter\(ids="),
        (lambda: Filter(status="eror"), "Did you mean 'error'"),
        (lambda: Filter(created_after=datetime(2026, 1, 1)), "time zone"),
        (lambda: Filter(skip_reason="live"), "needs the id of the recovery"),
        (lambda: Filter(input="DE"), "must be a mapping"),
        (lambda: Filter(ids=[1]), "must be a string"),
    ]:
        with pytest.raises(forkflow.ForkflowError, match=complaint):
            await attempt()
    assert await client.count() == 0


async def test_waiting_can_time_out_and_work_that_nobody_can_run_is_reported(client, url, monkeypatch, caplog):
    monkeypatch.setattr("forkflow.client.watcher._REPORT_AFTER_SECONDS", 0)
    async with Worker(Billing().app, url):
        handle = await client.start(Call("bil", customer="c1"))
        with pytest.raises(TimeoutError, match="hasn't ended yet"):
            await handle.result(timeout=0.3)
        assert await client.stranded() == [forkflow.Stranded("bil", None, "default", 1)]
    assert "No live worker can run these workflows" in caplog.text
    assert (await handle.get()).status == "PENDING"


async def test_a_closed_client_says_so(url):
    client = await forkflow.connect(url)
    waiting = asyncio.create_task((await client.start(Call("flow"))).result())
    await client.count()
    await client.close()
    for attempt in (waiting, client.count()):
        with pytest.raises(forkflow.InvalidArgument, match="closed"):
            await attempt


@pytest.mark.parametrize("newest_first", [False, True])
async def test_a_page_of_a_listing_ends_at_its_size_however_values_vary(client, monkeypatch, newest_first):
    sizes = [1] * 30 + [6000] * 30 + [1] * 30
    handles = await client.start_many(Call("file", text="x" * size) for size in sizes)
    pages, search = [], client._database.fetch

    async def record(*args, **kwargs):
        pages.append(await search(*args, **kwargs))
        return pages[-1]

    monkeypatch.setattr("forkflow.runs.listing._PAGE_BYTES", 10_000)
    monkeypatch.setattr(client._database, "fetch", record)
    listed = [info.id async for info in client.list(newest_first=newest_first)]
    assert listed == [handle.id for handle in handles][:: -1 if newest_first else 1]
    assert 10_000 < max(sum(len(row["input"]) for row in page) for page in pages if "input" in page[0]) < 16_100


async def test_any_text_in_a_batch_stays_its_own(client):
    ids = ["NULL", ",", '"', "\\", "{}", " ", "\x1f", "a\nb", "\N{SNOWMAN}"]
    await client.start_many(Call("file", text=id).options(id=id, key=id if n % 2 else None) for n, id in enumerate(ids))
    expected = [(id, {"text": id}, id if n % 2 else None) for n, id in enumerate(ids)]
    assert [(info.id, info.input, info.key) async for info in client.list()] == expected


async def test_a_slow_listing_leaves_out_what_has_stopped_matching(client, monkeypatch):
    monkeypatch.setattr("forkflow.runs.listing._PAGE_ROWS", 2)
    ids = [handle.id for handle in await client.start_many(Call("file", number=n) for n in range(12))]
    listed = []
    async for info in client.list(Filter(status="PENDING"), limit=8):
        listed.append(info.id)
        if len(listed) == 3:
            await client.cancel(Filter(ids=ids[4:7]))
    assert listed == ids[:4] + ids[7:11]
