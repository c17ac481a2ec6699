"""A value that is passed by name arrives as a typed call would deliver it, or is refused."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker


class Colour(Enum):
    RED = "red"


@dataclass
class Point:
    x: int


async def test_an_enum_stays_one_and_filters_match_its_value(app, client, url):
    @app.workflow
    async def paint(wall: Colour | str, doors: list[Colour | str]) -> str:
        return repr([wall, *doors])

    async with Worker(app, url):
        handle = await client.start(Call("paint", wall=Colour.RED, doors=["red", Colour.RED]))
        assert await handle.result(timeout=20) == repr([Colour.RED, "red", Colour.RED])
        fork = await client.fork(handle.id, from_step=0, input={"wall": "red"})
        assert await fork.result(timeout=20) == repr(["red", "red", Colour.RED])
    assert await client.count(Filter(input={"wall": Colour.RED, "doors": ["red"]})) == 2
    assert (await handle.get()).input == {"wall": "red", "doors": ["red", "red"]}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"bare": Point(1)}, r"input\.bare is a Point and would come back as a dict"),
        ({"loose": {"a": [Colour.RED]}}, r"input\.loose\.a\[0\] is a Colour and would come back as a str"),
    ],
)
async def test_a_class_is_refused_where_no_annotation_names_it(app, client, url, arguments, problem):
    @app.workflow
    async def take(bare=None, loose: dict[str, Any] | None = None) -> None: ...

    with pytest.raises(forkflow.UnstorableValue, match=problem):
        await client.start(take(**arguments))
    async with Worker(app, url):
        with pytest.raises(forkflow.UnloadableValue, match=problem):
            await (await client.start(Call("take", **arguments))).result(timeout=20)
