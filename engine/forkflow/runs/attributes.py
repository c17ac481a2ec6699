"""Changes a workflow's attributes."""

from forkflow.model.attributes import changed
from forkflow.store.queries import attributes as queries
from forkflow.store.query import Store


async def change_attributes(store: Store, run: int, token: int | None, changes: str) -> str | None:
    """In a transaction. Returns them all, as stored. With a `token`, nothing changes if that claim is lost."""
    if (row := await queries.lock_attributes(store, run=run)) is None:
        return None
    attributes = changed(row.attributes, changes)
    if attributes != row.attributes and token in (None, row.token):
        await queries.set_attributes(store, run=run, attributes=attributes)
    return attributes
