"""A sender that knows a workflow only by name can't store plain text where that has a secret."""

import asyncio
import re
from dataclasses import dataclass

import pydantic
import pytest
from pydantic import SecretStr

import forkflow
from forkflow import Call, Filter, Secret, UnstorableValue
from forkflow.model.workflow import Workflow
from forkflow.store.queries.versions import Declaration, introduce_version
from forkflow_workers import Worker

PLAIN = "hunter" + "2"  # in two parts, since tracebacks quote the source


class Login(pydantic.BaseModel):
    password: SecretStr = pydantic.Field(alias="pass")


@dataclass
class Vault:
    pins: dict[int, Secret[int]]
    inner: "Vault | None" = None


async def signature(token: SecretStr | None, logins: list[Login], vault: Vault, either: SecretStr | str): ...


@pytest.fixture(autouse=True)
async def declared(client, monkeypatch):
    """This process has no workflow named "remote"."""
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
    await client.count(Filter(workflow="remote"))
    paths = Workflow(signature, "other", "v1", {}).secret_paths
    await introduce_version(client._database, version="v1", workflows=[Declaration("remote", None, None, paths)])


async def test_only_the_bad_starts_of_a_batch_are_refused(client):
    bad = {
        "token": {"token": PLAIN},
        "logins[0].password": {"logins": ({"password": PLAIN},)},
        "logins[0].pass": {"logins": [{"pass": PLAIN}]},
        "vault.pins[1]": {"vault": {"pins": {1: PLAIN}}},
    }
    good = [{}, {"token": None}, {"token": SecretStr(PLAIN)}, {"either": "open"}, {"vault": Vault({1: Secret(1)})}]
    starts = (client.start(Call("remote", **each)) for each in [*bad.values(), *good])
    for field, error in zip(bad, await asyncio.gather(*starts, return_exceptions=True), strict=False):
        assert isinstance(error, UnstorableValue)
        assert re.search(rf"input\.{re.escape(field)} is a secret.*SecretStr", str(error))
        assert PLAIN not in str(error)
    with pytest.raises(UnstorableValue):
        await client.start_many([Call("remote", token=PLAIN), Call("remote")])
    assert await client.count(Filter(workflow="remote")) == len(good) + 1


async def test_a_fork_is_refused_alone_in_bulk_and_in_a_plan(client):
    id, bad, everyone = (await client.start(Call("remote"))).id, {"token": PLAIN}, Filter(workflow="remote")
    for fork, target, input in [
        (client.fork, id, bad),
        (client.plan_fork, id, bad),
        (client.fork_many, everyone, {id: bad}),
    ]:
        with pytest.raises(UnstorableValue, match=r"input\.token is a secret"):
            await fork(target, input=input, cancel=True)
    await client.fork(id, input={"token": SecretStr(PLAIN)}, cancel=True)


async def test_a_child_by_name_is_refused(app, client, url):
    @app.workflow
    async def parent() -> None:
        await Call("remote", token=PLAIN)

    async with Worker(app, url):
        with pytest.raises(UnstorableValue, match=r"input\.token is a secret"):
            await (await client.start(parent())).result(timeout=10)
    assert await client.count(Filter(workflow="remote")) == 0
