"""Proof that an engine did the work it was timed on."""

from collections import Counter
from collections.abc import Mapping

from benchmarks.engines.protocol import Engine
from benchmarks.rig import database


class CheckFailed(Exception):
    pass


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise CheckFailed(f"{what}: expected {expected!s:.500}, found {found!s:.500}")


async def statuses(engine: Engine, url: str, expected: Mapping[str, int]) -> None:
    rows = await database.fetch(url, engine.COUNT_BY_STATUS_SQL)
    found = Counter({engine.STATUSES.get(status, status): count for status, count in rows})
    require("workflows by status", found, Counter(expected))


async def checkpoints_of_successes(engine: Engine, url: str, expected: int) -> None:
    [(found,)] = await database.fetch(url, engine.COUNT_CHECKPOINTS_OF_SUCCESSES_SQL)
    require("checkpoints", found, expected)
