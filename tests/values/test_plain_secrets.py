"""Plain text that is given where the receiver has a secret doesn't stay in the database."""

import asyncio
import re
from dataclasses import dataclass
from enum import Enum
from typing import Any

import pydantic
import pytest
from pydantic import AliasChoices, AliasPath, Field, SecretStr

import forkflow
from forkflow import Call, Filter, Secret, UnstorableValue
from forkflow.runs.plain_secrets import declarations_of
from forkflow.store.queries.versions import introduce_version
from forkflow.values.codec import Codec, dump_plain, load_plain
from forkflow_workers import Worker
from tests.support import dump_of, until

PLAIN = "hunter" + "2"  # in two parts, since tracebacks quote the source
LOGIN = {"user": "ada", "password": PLAIN}


class Login(pydantic.BaseModel):
    user: str
    password: SecretStr


class Aliased(pydantic.BaseModel):
    password: SecretStr = Field(validation_alias=AliasChoices("pass", AliasPath("creds", 0)))


class Card(pydantic.BaseModel):
    brand: str


@dataclass
class Vault:
    pins: dict[int, Secret[int]]
    inner: "Vault | None" = None


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("FORKFLOW_KEYS", key := forkflow.new_key())
    return key


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Login], (LOGIN,)),
        (SecretStr | str, PLAIN),
        (SecretStr | int | None, PLAIN),
        (list[Login | Card | str], [LOGIN, {"brand": "open"}, "open"]),
        (tuple[str, SecretStr], ["open", PLAIN]),
        (dict[SecretStr, int], {PLAIN: 1}),
        (dict[str, dict[str, SecretStr]], {"open": {"$x": PLAIN}}),
        (Vault, {"pins": {}, "inner": {"inner": {"pins": {1: PLAIN}}}}),
        (Aliased, {"pass": PLAIN}),
        (Aliased | Card, {"creds": [PLAIN]}),
        (Login, {"user": "open", "pasword": PLAIN}),
        (Login, f"ada:{PLAIN}"),
        (pydantic.RootModel[list[SecretStr]], [PLAIN]),
    ],
)
def test_only_what_stands_in_a_secrets_place_is_encrypted(annotation, value):
    codec, plain = Codec(annotation, "", "", checked=True), dump_plain(value, "")
    stored = codec.encrypt_plain(plain)
    assert PLAIN not in stored
    assert stored.count("open") == plain.count("open")
    assert load_plain(stored) == value
    assert codec.encrypt_plain(stored) == stored


def test_a_failed_load_doesnt_quote_what_was_encrypted():
    codec = Codec(Aliased, "The message", "message", checked=True)
    with pytest.raises(forkflow.UnloadableValue, match="refused by Aliased") as refusal:
        codec.load(codec.encrypt_plain(dump_plain({"word": PLAIN}, "")))
    assert PLAIN not in str(refusal.value)
    assert refusal.value.__cause__ is refusal.value.__context__ is None


@pytest.fixture
def seen(app):
    seen = []

    @app.step
    async def issue() -> Login:
        raise ConnectionError

    @app.workflow
    async def enrol(login: Login, listens: bool = False) -> None:
        seen.append(login.password.get_secret_value())
        other = await (forkflow.receive("login", type=Login) if listens else issue())
        seen.append(other.password.get_secret_value())

    return seen


async def declare(app, client):
    await client.count(Filter(workflow="enrol"))
    await introduce_version(client._database, version=app.version, workflows=declarations_of(app))


async def test_a_sender_encrypts_what_a_worker_has_declared(app, seen, client, url, direct_url):
    async with Worker(app, url):
        for id in "abc":
            with pytest.raises(ConnectionError):
                await (await client.start(Call("enrol", login=LOGIN), id=id)).result(timeout=20)
    await client.start(Call("enrol", login=LOGIN), id="a")
    forks = [
        await client.fork("a", results={"issue": LOGIN}, input={"login": LOGIN}),
        await client.fork("b", results={0: LOGIN}),
    ]
    assert (await client.fork("b", results={0: LOGIN})).id == forks[1].id
    await client.fork_many(Filter(ids=["c"]), results={"c": {"issue": LOGIN}})
    await client.create_schedule("yearly", "@yearly", Call("enrol", login=LOGIN))
    assert PLAIN not in await dump_of(direct_url)
    assert await client.count(Filter(input={"login": {"user": "ada"}})) >= 5
    async with Worker(app, url):
        await asyncio.gather(*(fork.result(timeout=20) for fork in forks))
    assert set(seen) == {PLAIN}


async def test_with_no_key_only_the_bad_starts_of_a_batch_are_refused(app, seen, client, monkeypatch):
    await declare(app, client)
    monkeypatch.delenv("FORKFLOW_KEYS")
    refusal = r"input\.login\.password is a secret.*FORKFLOW_KEYS"
    bad, good = await asyncio.gather(
        client.start(Call("enrol", login=LOGIN)), client.start(Call("enrol", login=None)), return_exceptions=True
    )
    assert isinstance(bad, UnstorableValue)
    assert re.search(refusal, str(bad))
    for fork in client.fork, client.plan_fork:
        with pytest.raises(UnstorableValue, match=refusal):
            await fork(good.id, input={"login": LOGIN}, cancel=True)
    with pytest.raises(UnstorableValue, match=refusal):
        await client.create_schedule("yearly", "@yearly", Call("enrol", login=LOGIN))
    assert await client.count(Filter(workflow="enrol")) == 1


class Plan(Enum):
    PRO = "pro"


@pytest.mark.parametrize("is_rotated", [False, True])
async def test_what_nobody_has_declared_is_encrypted_whole_until_a_worker_knows_better(
    app, seen, client, url, direct_url, sql, key, monkeypatch, is_rotated
):
    @app.workflow
    async def subscribe(plan: Plan, token: SecretStr, notes: list[Any]) -> bool:
        return plan is Plan.PRO and token.get_secret_value() == notes[1].get_secret_value() == PLAIN

    call = Call("enrol", login=LOGIN, listens=True)
    listener = await client.start(call.options(id="a"))
    await client.start(call.options(id="a"))
    await client.start_many([call.options(delay=3600), call.options(version="other")])
    await client.cancel((await client.start(call)).id)
    await client.create_schedule("yearly", "@yearly", call)
    subscriber = await client.start(Call("subscribe", plan=Plan.PRO, token=PLAIN, notes=["open", SecretStr(PLAIN)]))
    for topic in "login", "never read":
        await listener.send(topic, LOGIN)
    assert not re.search(f'{PLAIN}|"ada', await dump_of(direct_url))
    if is_rotated:
        monkeypatch.setenv("FORKFLOW_KEYS", f"{(new := forkflow.new_key())},{key}")
        await client.rotate_keys()
        monkeypatch.setenv("FORKFLOW_KEYS", new)

    async with Worker(app, url):
        await listener.result(timeout=20)
        assert await subscriber.result(timeout=20)
        await client.schedule("yearly").trigger()
    assert set(seen) == {PLAIN}
    assert PLAIN not in await dump_of(direct_url)
    assert await client.count(Filter(input={"login": {"user": "ada"}})) == 4
    assert await client.count(Filter(input={"plan": "pro", "notes": ["open"]})) == 1
    assert await client.count(Filter(step_result={"receive": {"user": "ada"}})) == 1
    assert await sql.fetchval("SELECT count(*) FROM forkflow.provisional_input") == 1  # of the other version


async def test_a_fork_encrypts_whole_what_it_cant_know_the_type_of(app, seen, client, url, direct_url):
    source = await client.start(Call("enrol", login=LOGIN, listens=True))
    waiting = await client.fork(source.id, input={"login.user": "bob"}, cancel=True)
    assert PLAIN not in await dump_of(direct_url)
    async with Worker(app, url):
        await until(lambda: client.steps(waiting.id))
    fork = await client.fork(waiting.id, results={"receive": LOGIN}, cancel=True)
    assert PLAIN not in await dump_of(direct_url)
    async with Worker(app, url):
        await fork.result(timeout=20)
    assert set(seen) == {PLAIN}


async def test_continuing_by_name_never_stores_plain_text(app, seen, client, url, sql):
    @app.workflow
    async def begin() -> None:
        await forkflow.continue_as(Call("enrol", login=LOGIN))

    handle = await client.start(begin())
    await sql.execute(f"ALTER TABLE forkflow.run ADD CHECK (strpos(input, '{PLAIN}') = 0)")
    async with Worker(app, url):
        with pytest.raises(ConnectionError):
            await handle.result(timeout=20)
    assert set(seen) == {PLAIN}


class Payer(pydantic.BaseModel):
    country: str
    card: str

    @pydantic.field_serializer("card")
    def hide(self, card):
        return "hidden"


async def test_a_fork_that_corrects_one_field_leaves_the_others_encrypted(app, client, url, direct_url):
    @app.step
    async def find() -> Payer:
        return Payer(country="DE", card=PLAIN)

    @app.workflow
    async def pay(payer: Payer) -> list[Any]:
        return [(each.country, len(each.card)) for each in (payer, await find())]

    async with Worker(app, url):
        await (await client.start(pay(Payer(country="DE", card=PLAIN)), id="a")).result(timeout=20)
        fork = await client.fork("a", input={"payer.country": "FR"}, results={"find.card": PLAIN * 2})
        assert await fork.result(timeout=20) == [("FR", len(PLAIN)), ("DE", 2 * len(PLAIN))]
    assert PLAIN not in await dump_of(direct_url)


async def test_a_worker_encrypts_what_a_sender_with_no_key_left_plain(
    app, seen, client, url, direct_url, key, monkeypatch
):
    monkeypatch.delenv("FORKFLOW_KEYS")
    listener = await client.start(Call("enrol", login=LOGIN, listens=True))
    await listener.send("login", LOGIN)
    await client.create_schedule("yearly", "@yearly", Call("enrol", login=LOGIN))
    source = await client.start(Call("enrol", login=LOGIN, listens=True))
    waiting = await client.fork(source.id, input={"login": LOGIN | {"user": "bob"}}, cancel=True)
    assert PLAIN in await dump_of(direct_url)
    monkeypatch.setenv("FORKFLOW_KEYS", key)
    async with Worker(app, url):
        await listener.result(timeout=20)
        await until(lambda: client.steps(waiting.id))
        await (await client.fork(waiting.id, results={"receive": LOGIN}, cancel=True)).result(timeout=20)
    assert set(seen) == {PLAIN}
    assert PLAIN not in await dump_of(direct_url)


async def test_the_ledger_keeps_no_plain_text_either(app, seen, client, url, direct_url):
    @app.step(once_per="token")
    async def register(token: SecretStr | str, note: "Unknown") -> None: ...  # noqa: F821

    @app.workflow
    async def invite(id: str, token: SecretStr | str) -> None:
        await register(token, "open")
        await forkflow.send(id, "login", {"user": "ada", "password": token})

    listener = await client.start(Call("enrol", login=LOGIN, listens=True))
    async with Worker(app, url):
        await (inviter := await client.start(invite(listener.id, PLAIN))).result(timeout=20)
        await listener.result(timeout=20)
    assert (await client.effects(inviter.id))[0].arguments["note"] == "open"
    assert PLAIN not in await dump_of(direct_url)


async def test_a_worker_with_no_key_waits_for_one(app, client, url, sql, clock, key, monkeypatch, direct_url):
    @app.workflow
    async def greet(login: Login, anything: Any = None) -> int:
        return len(login.password.get_secret_value())

    monkeypatch.delenv("FORKFLOW_KEYS")
    handle = await client.start(Call("greet", login=LOGIN))
    async with Worker(app, url):
        await until(lambda: sql.fetchval("SELECT status = 'WAITING' FROM forkflow.workflows"))
        monkeypatch.setenv("FORKFLOW_KEYS", key)
        await clock.skip(seconds=10)
        assert await handle.result(timeout=20) == len(PLAIN)
    assert PLAIN not in await dump_of(direct_url)
