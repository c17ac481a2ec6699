"""Copies histories from the database to a file, a bounded amount at a time."""

from collections.abc import AsyncIterator, Iterable, Iterator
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
        async for sizes in _pages(database, filter.conditions(), most):
            async for recordings in read_histories(database, sizes):
                for recording in recordings:
                    write(recording)
                    count += 1
        if not count:
            raise NotFound(f"No workflow matches {filter}, so nothing was exported. Check it, and the database.")
    return count


async def read_histories(database: Database, sizes: Iterable[tuple[int, int]]) -> AsyncIterator[list[Recording]]:
    """Takes each workflow's key and rough size."""
    for keys in _batches(sizes):
        yield [
            Recording(**row._replace(checkpoints=[*sorted(map(Checkpoint._make, row.checkpoints))])._asdict())
            for row in await queries.export_histories(database, keys=keys)
        ]


def _batches(sizes: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    keys: list[int] = []
    room = BATCH_CHARACTERS
    for key, size in sizes:
        if keys and size > room:
            yield keys
            keys, room = [], BATCH_CHARACTERS
        keys.append(key)
        room -= size
    if keys:
        yield keys


async def _pages(database: Database, conditions: Conditions, most: int) -> AsyncIterator[list[queries.Size]]:
    async for page in key_slices(database, conditions, min(_PAGE, most), newest_first=True):
        yield (rows := await queries.export_page(database, where=conditions, keys=page, limit=most))
        if not (most := most - len(rows)):
            return
