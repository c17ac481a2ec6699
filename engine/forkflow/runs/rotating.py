"""Encrypts every stored value anew with the first key, so that the other keys can be retired."""

from forkflow.errors import MissingKey
from forkflow.model.rotated import Rotated
from forkflow.runs.rewriting import change_overrides, change_schedule, rewrite
from forkflow.store.queries import rewriting as queries
from forkflow.store.queries.rewriting import Cell
from forkflow.store.query import Store
from forkflow.values.encryption import keys
from forkflow.values.rotation import Rotation

_ROWS_AT_ONCE = 200


async def rotate_keys(store: Store) -> Rotated:
    if not keys():
        raise MissingKey("FORKFLOW_KEYS isn't set. Give it the new key first, and then the old ones.")
    rotation, unreadable = Rotation(), set()

    def change(cell: Cell, text: str) -> str:
        rotation.met_unreadable = False
        if cell.stored_in == "overrides":
            text = change_overrides(text, rotation.rotate, lambda _, result: rotation.rotate(result))
        elif cell.stored_in == "schedule":
            text = change_schedule(text, rotation.rotate, rotation.rotate)
        else:
            text = rotation.rotate(text)
        if rotation.met_unreadable:
            unreadable.add(cell)
        return text

    # Runs come last, since schedules and requests are copied into new ones.
    count, after = await rewrite(store, await queries.schedule_cells(store), change), 0
    while cells := await queries.request_cells(store, after=after, limit=_ROWS_AT_ONCE):
        count, after = count + await rewrite(store, cells, change), cells[-1].key
    runs = [0]
    while runs := await queries.runs_after(store, after=runs[-1], limit=_ROWS_AT_ONCE):
        count += await rewrite(store, await queries.encrypted_cells(store, keys=runs), change)
    return Rotated(count, len(unreadable))
