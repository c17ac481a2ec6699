"""Looking at workflows, and managing them, from the command line."""

import re
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

import forkflow
from forkflow import Call, Filter, Limit, Rate
from forkflow_console.terminal.session import Session
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import ended
from tests.terminal import bill_all, cli_fixture, shell_words  # noqa: F401

HOSTILE = "-[red]x[/] :smile: \x1b]0;title\x07\x9b2J \u202eevil\r\n'$(exit 1)' `false` !! \\"


async def ids(cli, *flags):
    return (await cli("list", "--quiet", "--oldest-first", *flags)).out.split()


async def test_each_filter_flag_selects(cli, client, url, clock):
    await bill_all(client, url, Billing(broken=[("charge", "bad")]), ["good", "bad"])
    await clock.set((await client.get("bad")).created_at.replace(year=2096))
    await client.start(Call("later", n=5), id="new", queue="q", key="k", version="v9", attributes={"t": {"id": "007"}})
    fork = (await client.fork("bad")).id
    for flags, expected in {
        "--workflow later": ["new"],
        "--status Success,ERROR": ["good", "bad"],
        "--status success --status pending --version v9": ["new"],
        "--queue q --key k --id-prefix ne": ["new"],
        "--id good --id new": ["good", "new"],
        "--created-after 2h --created-before 2090-01-01": ["good", "bad"],
        "--created-after 2090-01-01T00:00:00+02:00": ["new", fork],
        "--finished-after 1d --finished-before 2090-01-01 --not-superseded": ["good"],
        "--failed-step charge --error ConnectionError --superseded": ["bad"],
        "--attribute t.id=007 --input n=5": ["new"],
        '--step-result {"look_up_usage":{"units":4}}': ["good"],
        "--unrecovered": [],
    }.items():
        assert await ids(cli, *flags.split()) == expected, flags


async def test_a_list_is_paged_for_people_and_whole_for_scripts(cli, client):
    await client.start_many(Call("job").options(id=f"j{number}") for number in range(70))
    page, seen = await cli("list", "--workflow", "job"), []
    while True:
        seen.append([line.split()[0] for line in page.out.splitlines()[1:]])
        if not page.offers():
            break
        page = await cli(*page.offer())
    newest_first = [f"j{number}" for number in reversed(range(70))]
    assert seen == [newest_first[:30], newest_first[30:60], newest_first[60:]]
    assert [info["id"] for info in (await cli("list", "--json")).json] == newest_first
    assert len((await cli("list", "--all")).out.splitlines()) == 71
    assert (await cli("list", "--json", "--status", "error")).json == []


@pytest.mark.parametrize("columns", [60, 80, 120])
async def test_tables_fit_the_terminal_and_keep_ids_whole(cli, client, url, monkeypatch, columns):
    await bill_all(client, url, Billing(broken=["charge"]), ["customer-0123456789"])
    monkeypatch.setenv("COLUMNS", str(columns))
    (_, row) = (await cli("list")).out.splitlines()
    assert row.split()[:3] == ["customer-0123456789", "bill", "ERROR"]
    assert len(row) == columns


async def test_mistakes_get_the_flag_the_nearest_name_and_an_exit_code(cli, client, url):
    await bill_all(client, url, Billing(broken=["charge"]), ["a"])
    for line, (code, complaint) in {
        "lst": (2, '"list"'),
        "list --wrkflow bill": (2, "--workflow"),
        "recoveries wach x": (2, "Did you mean 'watch'"),
        "list bill": (2, "doesn't take 'bill'"),
        "list --status eror": (2, "--status: It can't be 'eror'. Did you mean 'error'?"),
        "list --workflow bil": (3, "Did you mean 'bill'"),
        "failures --failed-step chrge": (3, "Did you mean 'charge'"),
        "cancel --queue defalt --yes": (3, "Did you mean 'default'"),
        "list --created-after 01/02/2027": (2, "--created-after: '01/02/2027' isn't a time"),
        "list --attribute x": (2, "--attribute: 'x' should be name=value"),
        "list --skip-reason live": (2, "--skip-reason: A skip reason needs the id of the recovery"),
        "list --id-column id": (2, "needs --ids-from"),
        "list --ids-from missing.txt": (2, "Can't read 'missing.txt'"),
        "list --limit 0": (2, "--limit"),
        "purge --workflow= --yes": (2, "--workflow"),
        "purge --older-than 30 --yes": (2, "--older-than: '30' isn't a duration"),
        "show b": (3, "no workflow with the id 'b'"),
        "show a --step 9": (3, "only 3 steps"),
        "compare a": (2, "Name a source to compare"),
        "fork a --from-step chrge": (4, "Did you mean 'charge'"),
        "fork a --every-call": (2, "Every call of which step?"),
        "fork a --canary-timeout 5m": (2, "needs a canary"),
        "fork a --rate fast": (2, "--rate: 'fast' isn't a rate"),
        "fork a --set-result charge=1 --rerun charge": (2, "is given a result, and is also to run again"),
        "fork a --dry-run --replay some": (2, "--replay takes"),
        "recoveries pause x": (3, "no recovery"),
        "start bill --debounce 5s": (2, "A debounce needs a dedupe key"),
        "start bill --id a": (4, "'a'"),
        "doctor --schema forkflw": (1, "forkflow migrate"),
        "show postgresql://me:hunter2@127.0.0.1/db": (2, "with --url"),
        "migrate --ulr=postgresql://me:hunter2@127.0.0.1/db": (2, "--url"),
        "doctor --url postgresql://127.0.0.1:1/db": (1, "Can't reach"),
    }.items():
        ran = await cli(*line.split(), code=code)
        assert complaint in ran.err, line
        assert not ran.out or code == 4, line  # a refusal offers its remedies
        assert "hunter2" not in ran.err
    assert await client.count() == 1


async def test_users_text_stays_text_and_survives_being_copied(cli, client, url, app, monkeypatch):
    is_broken = True

    @app.step(name=HOSTILE)
    async def step(text: str):
        if is_broken:
            raise ValueError(text)
        return text

    @app.workflow(name=HOSTILE)
    async def flow(text: str):
        return await step(text)

    async def checked(*arguments, **options):
        ran = await cli(*arguments, **options)
        assert (ran.out + ran.err).replace("\n", "").isprintable()
        return ran

    async with Worker(app, url):
        await ended(await client.start(flow(HOSTILE), id=HOSTILE, queue=HOSTILE, attributes={HOSTILE: HOSTILE}))
        failures = await checked("failures")
        shown = await checked(*failures.offer("forkflow show"))
        assert r"ValueError: -[red]x[/] :smile: \x1b]0;title\x07\x9b2J \u202eevil\r\n'$(exit 1)'" in shown.out
        assert (await checked("list", "--json")).json[0]["id"] == HOSTILE
        await checked("list", f"--{HOSTILE}", code=2)
        await checked("show", f"x{HOSTILE}", code=3)
        is_broken = False
        await checked(*failures.offer("forkflow fork"), f"--reason={HOSTILE}", "--yes")
        fork = (await client.get(HOSTILE)).forked_to
        for arguments in ("list", "list -q", "workers", "doctor", "recoveries", "purge --older-than 0 --dry-run"):
            await checked(*arguments.split())
        for arguments in ("show", "show --full", "show --step 0", "compare", "wait"):
            assert "[red]x[/]" in (await checked(*arguments.split(), "--", fork)).out

        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("TERM", "xterm")
        coloured = (await cli("show", "--", fork)).out
        assert "\x1b[" in coloured
        assert re.sub(r"\x1b\[[0-9;]*m|\n", "", coloured).isprintable()


async def test_long_histories_and_huge_values_are_folded(cli, client, url, app):
    @app.step
    async def item(number: int):
        return "x" * 100_000 if number == 199 else Decimal(number)

    @app.workflow
    async def child(): ...

    @app.workflow
    async def long(text: str):
        await child()
        return [await item(number) for number in range(200)]

    async with Worker(app, url):
        await (await client.start(long("y" * 100_000), id="long")).result()
    shown = await cli("show", "long")
    assert len(shown.out) < 6000
    assert "171 more" in shown.text
    assert "200 item SUCCESS" in shown.text
    assert '(100.0 kB) "xxx' in shown.text
    assert re.search(r"Children .* long~child\S+ child SUCCESS", shown.text)
    page = await cli(*shown.offer("--start"))
    assert re.findall(r"(\d+) item", page.text) == list(map(str, range(10, 60)))
    assert len((await cli("list")).out) < 1000
    assert "y" * 100_000 in (await cli("show", "long", "--full")).out
    assert "x" * 100_000 in (await cli("show", "long", "--step", 200)).out
    document = (await cli("show", "long", "--json", "--start", 3, "--limit", 1)).json
    assert (document["step_count"], [step["result"] for step in document["steps"]]) == (201, [{"$decimal": "2"}])
    assert len(document["input"]["text"]) == 100_000


async def test_start_send_and_wait(cli, client, url, app):
    @app.workflow
    async def order(code: str, amount: Decimal, count: int):
        return [code, amount, count, await forkflow.receive("approval")]

    assert "No live worker" in (await cli("start", "other", "--delay", "1h", "--priority", "-3")).err
    async with Worker(app, url):
        assert "Did you mean 'order'" in (await cli("start", "ordr", code=3)).err
        await cli("start", "ordr", "--force")
        await cli("start", "order", "code=007", "amount=12.50", '{"count": 2}', "--id", "o", "--attribute", "team=a")
        waited = await cli("wait", "o", "--timeout", "0", code=6)
        await cli("send", "o", "approval", '{"by": "finance"}')
        done = (await cli(*waited.offer(), "--json")).json
        assert done["result"] == ["007", {"$decimal": "12.50"}, 2, {"by": "finance"}]
        assert done["attributes"] == {"team": "a"}
        assert "has ended" in (await cli("send", "o", "approval", code=4)).err
        assert "code" in (await cli("start", "order", "--wait", code=5)).out


async def test_cancelling_many_needs_a_yes(cli, client):
    await client.start_many(Call(name).options(id=id) for name, id in ["xa", "xb", "xc", "yd"])
    await cli("cancel", "a")
    await cli("cancel", "a")
    await cli("cancel", "--yes", code=2)
    assert "2 live workflows match" in (await cli("cancel", "--workflow", "x", code=4)).text
    await cli("cancel", "b", "c", code=4)
    await cli("cancel", "b", "--dry-run")
    await cli("cancel", "--workflow", "x", "--dry-run", "--yes")
    assert "No live workflow" in (await cli("cancel", "--status", "error", "--yes")).text
    assert await ids(cli, "--status", "cancelled") == ["a"]
    assert (await cli("cancel", "--workflow", "x", "--yes", "--json")).json["cancelled"] == 2
    assert await ids(cli, "--status", "pending") == ["d"]

    fork = await client.fork("a")
    assert fork.id in (await cli("cancel", "a")).text
    assert (await fork.get()).status == "CANCELLED"


async def test_purging_needs_a_yes_and_keeps_failures(cli, client, url):
    await bill_all(client, url, Billing(broken=[("charge", "bad")]), ["good", "other", "bad"])
    await cli("purge", "--yes", code=2)
    await cli("purge", "good", code=4)
    await cli("purge", "--workflow", "bill", "--dry-run", "--yes")
    await cli("purge", "--older-than", "1h", "--yes")
    assert await client.count() == 3
    await cli("purge", "good", "--yes")
    assert await ids(cli) == ["other", "bad"]
    assert "--include-failures" in (await cli("purge", "--workflow", "bill", "--yes")).text
    assert await ids(cli) == ["bad"]
    assert (await cli("purge", "--status", "error", "--include-failures", "-y", "--json")).json["deleted"] == 1


async def test_queues_are_listed_paused_and_limited(cli, client):
    assert "No queue" in (await cli("queues")).text
    await client.start(Call("job"), queue="mail")
    assert "Did you mean 'mail'" in (await cli("queues", "pause", "mial", code=3)).err
    assert "mail paused 1 0 0" in (await cli("queues", "pause", "mail")).text
    await cli(*(await cli("doctor", code=5)).offer("resume"))
    await cli("queues", "limit", "mail", "--concurrency", 5, "--rate", "100/m", "--key-concurrency", 2)
    await cli("queues", "limit", "mail", "--concurrency", "none", "--key-rate", "3")
    queue = await client.queue("mail").get()
    assert (queue.paused, queue.concurrency, queue.rate, queue.per_key) == (False, None, Rate(100, 60), Limit(2, 3))
    assert "100/m 2 at once, 3/s" in (await cli("queues", "list")).text
    assert [queue["name"] for queue in (await cli("queues", "--json")).json] == ["mail"]


async def test_schedules_are_listed_paused_triggered_and_backfilled(cli, client, url, app):
    @app.workflow
    async def report(tick): ...

    app.schedule("0 3 1 1 *", report)
    async with Worker(app, url):
        assert "report report active 0 3 1 1 * UTC" in (await cli("schedules")).text
        assert (await cli("schedules", "pause", "report", "--json")).json["paused"]
        assert "Did you mean 'report'" in (await cli("schedules", "resume", "reprot", code=3)).err
        await cli(*(await cli("schedules", "trigger", "report")).offer("wait"))
        backfill = "schedules", "backfill", "report", "--from", "2020-06-01", "--to", "2023-06-01"
        await cli(*backfill, code=4)
        assert len((await cli(*backfill, "--yes", "--json")).json) == 3
        assert await client.count(Filter(workflow="report")) == 4
        assert not (await cli("schedules", "resume", "report", "--json")).json["paused"]


async def test_offered_commands_lead_to_the_same_schema(cli, url):
    async with forkflow.connect(url, schema="other") as client:
        await client.start(Call("job"), id="a")
    waited = await cli("wait", "a", "--timeout", "0", "--schema", "other", "--url", url, code=6)
    assert urlsplit(waited.offer()[-1]).path == urlsplit(url).path
    await cli(*waited.offer(), "--timeout", "0", code=6)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://ops:s3cret@db:5432/app?sslmode=require", "postgresql://ops@db:5432/app?sslmode=require"),
        ("postgresql://ops:s3@cret@db/app", "postgresql://ops@db/app"),
        ("postgresql://db:5432/app?password=s3cret&user=a@b", "postgresql://db:5432/app?user=a@b"),
        ("postgresql://db:5432?user=a@b&sslpassword=s3cret", "postgresql://db:5432?user=a@b"),
    ],
)
def test_offered_commands_leave_out_the_password(given, shown, capsys):
    session = Session(None, given, "forkflow", json=False)
    assert shell_words(session.command("failures")) == ["failures", "--url", shown]
    session.explain_offers()
    assert "PGPASSWORD" in capsys.readouterr().err


async def test_send_can_start_its_recipient_and_show_lists_what_is_unread(cli, client):
    await cli("send", "c", "add", "tea", "--input", "owner=ann", code=2)
    await cli("send", "c", "add", "tea", "--start", "cart", "--input", "owner=ann")
    assert (await client.get("c")).input == {"owner": "ann"}
    assert "Unread messages" in (await cli("show", "c")).out
    await cli("cancel", "c", "--force")
    assert (await client.get("c")).status == "CANCELLED"
