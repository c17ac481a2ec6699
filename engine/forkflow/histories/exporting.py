"""Copies histories from the database to a file, a bounded amount at a time."""

from collections.abc import AsyncIterator
from os import PathLike
from pathlib import Path

from forkflow.errors import NotFound
from forkflow.histories.file import writing
from forkflow.limits import MAX_INTEGER, check_integer
from forkflow.model.checkpoint import Checkpoint
from forkflow.model.filter import Filter
from forkflow.model.recording import Recording
from forkflow.runs.matching import key_slices
from forkflow.store.database import Database
from forkflow.store.queries import export as queries
from forkflow.store.query import Conditions
from forkflow.store.statements import BATCH_CHARACTERS

_PAGE = 1000


async def export(database: Database, filter: Filter, path: str | PathLike[str], limit: int | None) -> int:
    most, count = MAX_INTEGER if limit is None else check_integer("limit", limit), 0
    with writing(Path(path)) as write:
        async for recordings in read_histories(database, filter.conditions(), most):
            for recording in recordings:
                write(recording)
                count += 1
        if not count:
            raise NotFound(f"No workflow matches {filter}, so nothing was exported. Check it, and the database.")
    return count


async def read_histories(database: Database, conditions: Conditions, most: int) -> AsyncIterator[list[Recording]]:
    async for keys in _batches(database, conditions, most):
        yield [
            Recording(**row._replace(checkpoints=[*sorted(map(Checkpoint._make, row.checkpoints))])._asdict())
            for row in await queries.export_histories(database, keys=keys)
        ]


async def _batches(database: Database, conditions: Conditions, most: int) -> AsyncIterator[list[int]]:
    async for page in key_slices(database, conditions, min(_PAGE, most), newest_first=True):
        rows = await queries.export_page(database, where=conditions, keys=page, limit=most)
        keys: list[int] = []
        room = BATCH_CHARACTERS
        for key, size in rows:
            if keys and size > room:
                yield keys
                keys, room = [], BATCH_CHARACTERS
            keys.append(key)
            room -= size
        yield keys
        if not (most := most - len(rows)):
            return
