"""Replaces stored values with the same values under another encryption, while workers go on."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import orjson

from forkflow.model.schedule import Schedule
from forkflow.store.queries import rewriting as queries
from forkflow.store.queries.rewriting import Cell, Rewrite
from forkflow.store.query import Store
from forkflow.store.statements import BATCH_CHARACTERS

Change = Callable[[str], str]  # gives its own output back unchanged

_CELLS_AT_ONCE = 1000
_LOCKED_PAUSE_SECONDS = 0.05


async def rewrite(store: Store, cells: Sequence[Cell], change: Callable[[Cell, str], str]) -> int:
    """Returns how many it changed, once `change` leaves them all as they are."""
    count = 0
    for batch in _batches(cells):
        while batch:
            texts = [(batch[index], text) for index, text in await queries.cell_texts(store, cells=batch) if text]
            wanted = {cell: Rewrite(*cell[:4], old, new) for cell, old in texts if (new := change(cell, old)) != old}
            done = await queries.rewrite_cells(store, rewrites=[*wanted.values()]) if wanted else 0
            count, batch = count + done, [*wanted] if done < len(wanted) else []
            if batch and not done:
                await asyncio.sleep(_LOCKED_PAUSE_SECONDS)
    return count


def change_overrides(stored: str, change_input: Change, change_result: Callable[[str, str], str]) -> str:
    """`change_result` is given a result's step or position, too."""
    overrides = orjson.loads(stored)
    for override in overrides.values():
        override["results"] = {key: change_result(key, text) for key, text in override["results"].items()}
        override["input"] = override["input"] and change_corrections(override["input"], change_input)
    return stored if overrides == orjson.loads(stored) else orjson.dumps(overrides).decode()


def change_corrections(stored: str, change: Change) -> str:
    """A fork's input: the parameters to set, and the names of those to remove."""
    arguments, removed = (orjson.dumps(part).decode() for part in orjson.loads(stored))
    return stored if (changed := change(arguments)) == arguments else f"[{changed},{removed}]"


def change_schedule(stored: str, change_input: Change, change_options: Change = str) -> str:
    """Its options hold its attributes."""
    schedule = Schedule.load(stored)
    changed = replace(schedule, input=change_input(schedule.input), options=change_options(schedule.options))
    return stored if changed == schedule else changed.dump()


def _batches(cells: Sequence[Cell]) -> Iterator[list[Cell]]:
    batch: list[Cell] = []
    size = 0
    for cell in cells:
        batch.append(cell)
        size += cell.size or 0
        if size >= BATCH_CHARACTERS or len(batch) >= _CELLS_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch
