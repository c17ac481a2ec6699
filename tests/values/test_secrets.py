"""Secrets are encrypted on every way in, and their plain text is nowhere to be found."""

import asyncio
import gzip
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import httpx
import pydantic
import pytest
from pydantic import SecretBytes, SecretStr

import forkflow
from forkflow import Call, Filter, Secret
from forkflow.values.arguments import describe_arguments
from forkflow.values.codec import Codec
from forkflow.values.digest import digest_of_call
from forkflow.values.encryption import decrypt, encrypts_all
from forkflow.values.incoming import dump_incoming
from forkflow_console.dashboard import Dashboard
from forkflow_workers import Worker
from tests.support import dump_of, until

PLAIN = "hunter" + "2"  # in two parts, since tracebacks quote the source


class Login(pydantic.BaseModel):
    user: str
    password: SecretStr


class Revealing(Login):
    @pydantic.field_serializer("password")
    def reveal(self, password):
        return password.get_secret_value()

    @pydantic.field_validator("password")
    @classmethod
    def check(cls, password):
        return password


@dataclass
class Card:
    number: str
    limit: Decimal


class Wallet(pydantic.BaseModel):
    card: Secret[Card]


class Denied(Exception):
    def __init__(self, login):
        self.login = login


LOGIN = Login(user="ada", password=PLAIN)


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("FORKFLOW_KEYS", key := forkflow.new_key())
    return key


@pytest.fixture
def everything(key, monkeypatch):
    monkeypatch.setenv("FORKFLOW_ENCRYPT", "all")
    encrypts_all.cache_clear()
    yield
    encrypts_all.cache_clear()


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (LOGIN, Login),
        (Revealing(user="ada", password=PLAIN), Revealing),
        ({"a": [SecretStr(PLAIN), SecretBytes(PLAIN.encode()), Secret((PLAIN, 1))]}, Any),
        (Secret(Card(PLAIN, Decimal(5))), Secret[Card]),
        (Wallet(card=Card(PLAIN, Decimal(5))), Wallet),
        ([SecretStr(PLAIN), "open", 1, None], list[str | SecretStr | int | None]),
        ([SecretStr(PLAIN), "open"], list[SecretStr | str]),
    ],
)
def test_a_secret_comes_back_and_is_never_spelled(key, value, annotation):
    text, copy = (codec := Codec(annotation, "", "")).round_trip(value)
    assert copy == value == codec.load(text)
    assert PLAIN not in text + forkflow.to_json(value)


async def test_with_no_key_a_secret_is_refused_before_any_work(app, client, monkeypatch):
    @app.step
    async def issue() -> Login: ...

    with pytest.raises(forkflow.DefinitionError, match=r"step 'issue' holds a secret.*forkflow keys new"):
        app.check()
    with pytest.raises(forkflow.UnstorableValue, match=r"input\.login\.password is a SecretStr.*FORKFLOW_KEYS"):
        await client.start(Call("use", login=LOGIN))
    monkeypatch.setenv("FORKFLOW_KEYS", f"{forkflow.new_key()},{PLAIN}")
    with pytest.raises(forkflow.DefinitionError, match="Key 2 in FORKFLOW_KEYS isn't one"):
        app.check()


async def test_a_stored_digest_confirms_no_guess_and_outlasts_its_key(
    app, client, url, sql, key, monkeypatch, tmp_path
):
    pins, keys_used = [1234], []

    @app.step(once_per="pin")
    async def unlock(pin: Secret[int]) -> None:
        keys_used.append(forkflow.current().idempotency_key)

    @app.step
    async def enter() -> None:
        raise ConnectionError

    @app.workflow
    async def visit() -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(forkflow.sleep(0))
            await unlock(Secret(pins[0]))
        await enter()

    async with Worker(app, url):
        for id in "ab":
            with pytest.raises(ConnectionError):
                await (await client.start(visit(), id=id)).result(timeout=20)
        digests = [row[0] for row in await sql.fetch("SELECT digest FROM forkflow.checkpoint WHERE name = 'unlock'")]
        assert len({*digests, digest_of_call("unlock", {"pin": Secret(1234)}, {})}) == 3

        monkeypatch.setenv("FORKFLOW_KEYS", f"{(new := forkflow.new_key())},{key}")
        await client.rotate_keys()
        monkeypatch.setenv("FORKFLOW_KEYS", new)
        await client.export(Filter(), path := tmp_path / "histories")
        assert await forkflow.check_replay(app, path)
        assert not (await client.plan_fork("a")).problems
        with pytest.raises(ConnectionError):
            await (await client.fork("a")).result(timeout=20)
        assert len(keys_used) == 2
        pins[0] = 4321
        assert not await forkflow.check_replay(app, path)


async def test_with_no_key_no_digest_depends_on_a_secret(app, client, url, sql, monkeypatch, tmp_path):
    pins, unlocked = {"a": 1234, "b": 4321}, []

    @app.step
    async def look(pin: Secret[int], door: str) -> None: ...

    @app.step(once_per="pin")
    async def unlock(pin: Secret[int]) -> None:
        unlocked.append(pin.get_secret_value())

    @app.step
    async def enter() -> None:
        raise ConnectionError

    @app.workflow
    async def visit() -> None:
        await look(pin := Secret(pins[forkflow.current().first_id]), "front")
        await unlock(pin)
        await enter()

    async with Worker(app, url):
        for id in pins:
            with pytest.raises(forkflow.UnstorableValue, match=r"'unlock' runs once per a secret.*FORKFLOW_KEYS"):
                await (await client.start(visit(), id=id)).result(timeout=20)
        assert len(await sql.fetch("SELECT DISTINCT digest, marks FROM forkflow.checkpoint WHERE name = 'look'")) == 1

        monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
        assert not (await client.plan_fork("a")).problems
        id = "a"
        for from_step in None, None, 0:
            with pytest.raises(ConnectionError):
                await (fork := await client.fork(id, from_step=from_step)).result(timeout=20)
            id = fork.id
        assert unlocked == [1234]
        await client.export(Filter(failed_step="enter"), path := tmp_path / "histories")
        assert await forkflow.check_replay(app, path)
        pins["a"] = 9999
        assert not await forkflow.check_replay(app, path)


async def test_with_no_key_an_effect_never_takes_the_result_for_another_secret(app, client, url):
    pins, unlocked = [1234], []

    @app.step
    async def prepare() -> None: ...

    @app.step(once=True)
    async def unlock(pin: Secret[int]) -> None:
        unlocked.append(pin.get_secret_value())

    @app.workflow
    async def visit() -> None:
        await prepare()
        await unlock(Secret(pins[0]))

    async with Worker(app, url):
        await (await client.start(visit(), id="a")).result(timeout=20)
        pins[0] = 4321
        with pytest.raises(forkflow.ReplayMismatch, match="can't read its argument of the class Secret"):
            await (await client.fork("a", from_step="prepare")).result(timeout=20)
    assert unlocked == [1234]


async def everything_shown(client, direct_url, tmp_path, caplog):
    await client.export(Filter(), path := tmp_path / "histories")
    exported = path.read_bytes()
    texts = [await dump_of(direct_url), (gzip.decompress(exported) if exported[0] == 0x1F else exported).decode()]
    ids = [info.id async for info in client.list(Filter())]
    dashboard = httpx.ASGITransport(Dashboard(client, authenticate=lambda request: "ada"))
    async with httpx.AsyncClient(transport=dashboard, base_url="http://localhost") as browser:
        for page in ["/workflows", "/failures", *(f"/workflow?id={id}" for id in ids)]:
            texts.append((await browser.get(page)).raise_for_status().text)
    assert "**********" in texts[-1]
    return "".join([*texts, caplog.text])


@pytest.mark.parametrize("mode", ["key", "everything"])
async def test_no_way_in_leaves_plain_text(app, client, url, direct_url, tmp_path, caplog, request, mode):
    request.getfixturevalue(mode)
    note, seen = PLAIN if mode == "everything" else "open", []

    @app.step(once_per="login.password")
    async def register(login: Login, note: str) -> Login:
        seen.append((login.password.get_secret_value(), note))
        return login

    @app.step(once=True, undoes=register)
    async def unregister(login: Login) -> str:
        return note

    @app.step
    async def sign_in(login: Login, note: str) -> Login:
        raise Denied(login) from ValueError(note)

    @app.workflow
    async def child(login: Login) -> Login:
        return login

    @app.workflow
    async def enrol(login: Login, note: str) -> Login:
        await forkflow.publish("login", [login, note])
        await unregister(await register(await child(login), note))
        await register(received := await forkflow.receive("login", type=Login), note)
        return await sign_in(received, note)

    other = Login(user="bob", password=PLAIN + "!")
    async with Worker(app, url):
        handle = await client.start(enrol(LOGIN, note), id="a")
        await client.start(Call("enrol", login=LOGIN, note=note), id="a")
        with pytest.raises(forkflow.IdConflict):
            await client.start(enrol(Login(user="ada", password="other"), note), id="a")
        await handle.send("login", other)
        with pytest.raises(Denied) as denied:
            await handle.result(timeout=20)
        assert (denied.value.login, str(denied.value.__cause__)) == (other, note)
        assert [each.state for each in await client.effects("a")] == ["UNDONE", "DONE", "DONE"]
        assert seen == [(PLAIN, note), (PLAIN + "!", note)]
        assert (await handle.value("login"))[0]["password"] == LOGIN.password

        fork = await client.fork("a", results={"sign_in": LOGIN})
        assert await fork.result(timeout=20) == LOGIN
        changed = await client.fork(fork.id, from_step=None, input={"login": LOGIN, "note": note + "?"}, branch=True)
        with pytest.raises(forkflow.ReplayMismatch, match="note"):
            await changed.result(timeout=20)

    assert (await handle.get()).input["login"] != (await changed.get()).input["login"]
    if mode == "key":
        assert await client.count(Filter(workflow="enrol", input={"login": {"user": "ada"}})) == 3
    with pytest.raises(forkflow.InvalidArgument, match="can't be searched"):
        Filter(input={"login": LOGIN})
    with pytest.raises(forkflow.UnstorableValue, match="is the mask"):
        await client.start(Call("enrol", **(await handle.get()).input))
    assert PLAIN not in await everything_shown(client, direct_url, tmp_path, caplog)


async def test_a_secret_can_be_typed(app, client, url, key):
    @app.workflow
    async def greet(login: Login) -> str:
        return login.password.get_secret_value()

    typed = forkflow.from_json('{"user": "ada", "password": {"$new_secret": "x"}}')
    async with Worker(app, url):
        assert await (await client.start(Call("greet", login=typed))).result(timeout=20) == "x"


class Hashed(pydantic.BaseModel):
    name: str
    cards: list[str]

    @pydantic.field_serializer("cards")
    def hide(self, cards):
        return [card[::-1] for card in cards]

    @pydantic.field_serializer("name")
    def show(self, name):
        return name.title()


class Redacted(pydantic.BaseModel):
    name: str
    cards: list[str]

    @pydantic.model_serializer
    def hide(self):
        return {"Name": self.name}


@pytest.mark.parametrize("cls", [Hashed, Redacted])
def test_a_field_that_a_serializer_hides_is_encrypted(key, monkeypatch, cls):
    value, codec = cls(name="ada", cards=[PLAIN]), Codec(cls, "The result", "result")
    for text in codec.round_trip(value)[0], dump_incoming(value, ""):
        assert codec.load(text) == value
        assert '"ada"' in text
        assert PLAIN not in text
    assert PLAIN not in forkflow.to_json(value) + describe_arguments("", {"value": value})[0]
    monkeypatch.delenv("FORKFLOW_KEYS")
    with pytest.raises(forkflow.UnstorableValue, match=r"result\.cards is hidden by its model's serializer"):
        codec.round_trip(value)
    assert codec.round_trip(cls(name="ada", cards=[]))[1].name == "ada"


@pytest.mark.parametrize("mode", ["key", "everything"])
async def test_after_a_rotation_the_old_key_opens_nothing(
    app, client, url, direct_url, request, mode, key, monkeypatch
):
    request.getfixturevalue(mode)
    ran = []

    @app.step(once_per="login.password")
    async def register(login: Login) -> dict[SecretStr, Login]:
        ran.append(login)
        return {login.password: login}

    @app.step
    async def sign_in(login: Login) -> Login:
        raise Denied(login)

    @app.workflow
    async def enrol(login: Login) -> Login:
        await register(login)
        return await sign_in(await forkflow.receive("login", type=Login))

    async with Worker(app, url):
        await (handle := await client.start(enrol(LOGIN))).send("login", LOGIN)
        with pytest.raises(Denied):
            await handle.result(timeout=20)
    fork = await client.fork(handle.id, results={"sign_in": LOGIN}, input={"login": LOGIN})
    await client.create_schedule("yearly", "@yearly", enrol(LOGIN))

    monkeypatch.setenv("FORKFLOW_KEYS", new := forkflow.new_key())
    assert repr((await client.steps(handle.id))[0].result).startswith(("{****", "****"))
    unopened = await client.rotate_keys()
    monkeypatch.setenv("FORKFLOW_KEYS", f"{new},{key}")
    assert (unopened.rewritten, await client.rotate_keys()) == (0, forkflow.Rotated(unopened.unreadable, 0))
    monkeypatch.setenv("FORKFLOW_KEYS", new)
    assert await client.rotate_keys() == forkflow.Rotated(0, 0)
    assert len([decrypt(token) for token in re.findall(r"gAAAAA[\w=-]+", await dump_of(direct_url))]) > 10
    async with Worker(app, url):
        assert await fork.result(timeout=20) == LOGIN
    assert ran == [LOGIN]


@pytest.mark.parametrize("mode", ["key", "everything"])
async def test_secrets_outlast_an_upgrade_and_a_continuation(client, url, direct_url, tmp_path, caplog, request, mode):
    request.getfixturevalue(mode)
    ran = []

    def version(name):
        app = forkflow.App(version=name)

        @app.step(once_per="login.password")
        async def register(login: Login) -> Login:
            ran.append((name, login.password.get_secret_value()))
            return login

        @app.workflow
        async def renew(login: Login, left: int) -> Login:
            await register(login)
            if left:
                await forkflow.continue_as(renew(await forkflow.receive("login", type=Login), left - 1))
            return login

        return app

    async def is_waiting():
        return len(await client.steps(handle.id)) == 2

    handle = await client.start(Call("renew", login=LOGIN, left=1))
    async with Worker(version("v1"), url):
        await until(is_waiting)
    async with Worker(version("v2"), url):
        upgrade = await client.upgrade(handle.id, "v2")
        assert (upgrade.upgraded, upgrade.problems) == (1, [])
        await handle.send("login", other := Login(user="bob", password=PLAIN + "!"))
        assert await handle.result(timeout=20) == other
    assert ran == [("v1", PLAIN), ("v2", PLAIN + "!")]
    assert PLAIN not in await everything_shown(client, direct_url, tmp_path, caplog)


async def test_a_missing_key_pauses_work_and_rotation_repeats_nothing(app, client, url, sql, clock, key, monkeypatch):
    ran = []

    @app.step(once=True)
    async def issue(user: str) -> Login:
        ran.append(user)
        return LOGIN

    @app.workflow
    async def renew() -> str:
        try:
            login = await issue("ada")
        except Exception:
            login = await issue("fallback")
        await forkflow.sleep(3600)
        return login.password.get_secret_value()

    async def until_waiting_since(moment):
        await until(lambda: sql.fetchval("SELECT status = 'WAITING' AND wake_at > $1 FROM forkflow.workflows", moment))
        return (await handle.get()).wake_at

    handle = await client.start(renew())
    async with Worker(app, url):
        wake_at = await until_waiting_since((await handle.get()).created_at)
        monkeypatch.setenv("FORKFLOW_KEYS", new := forkflow.new_key())
        await clock.skip(hours=1)
        await until_waiting_since(wake_at)
        monkeypatch.setenv("FORKFLOW_KEYS", f"{new},{key}")
        await clock.skip(seconds=10)
        assert await handle.result(timeout=20) == PLAIN
    assert ran == ["ada"]


async def test_encrypted_values_are_never_taken_for_the_same(app, client, url, key, monkeypatch):
    tokens = iter("ab")

    @app.step
    async def issue() -> SecretStr:
        return SecretStr(next(tokens))

    @app.workflow
    async def renew(login: Login) -> None:
        await issue()

    async with Worker(app, url):
        await (await client.start(renew(LOGIN), id="a")).result(timeout=20)
        await (fork := await client.fork("a", from_step=0)).result(timeout=20)
    assert [each.change for each in await client.compare(fork.id)] == [forkflow.Change.CHANGED]
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
    with pytest.raises(forkflow.IdConflict, match="no key in FORKFLOW_KEYS opens"):
        await client.start(renew(LOGIN), id="a")


async def test_rotation_reaches_the_secrets_in_attributes(app, client, url, direct_url, key, monkeypatch):
    @app.workflow
    async def wait() -> None:
        await forkflow.publish("ready", True)
        await forkflow.receive("go")

    call = wait().options(attributes={"token": SecretStr(PLAIN)})
    async with Worker(app, url):
        await (handle := await client.start(call)).value("ready", 20)
    await client.set_attributes(handle.id, {"plan": "pro"})  # so that it keeps its first attributes too
    await client.create_schedule("yearly", "@yearly", call)

    monkeypatch.setenv("FORKFLOW_KEYS", f"{(new := forkflow.new_key())},{key}")
    await client.rotate_keys()
    monkeypatch.setenv("FORKFLOW_KEYS", new)
    assert len([decrypt(token) for token in re.findall(r"gAAAAA[\w=-]+", await dump_of(direct_url))]) >= 3
