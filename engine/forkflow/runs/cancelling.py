"""Cancels workflows with all their descendants."""

from forkflow.store.hints import Hint, Hints
from forkflow.store.queries.client import Parent, cancel, children_of
from forkflow.store.query import Store


async def cancel_trees(store: Store, keys: list[int], *, by_parent: bool = False) -> int:
    """Call this inside a transaction. Returns how many of `keys` were still live."""
    cancelled = await cancel(store, keys=keys, withdraw=True, by_parent=by_parent)
    await cancel_descendants(store, set(cancelled))
    return len(cancelled)


async def cancel_descendants(store: Store, parents: set[Parent]) -> None:
    # A level is read only after the one above is cancelled and so can spawn no more. Nothing escapes.
    while parents:
        children = await children_of(store, parents=parents)
        if live := [child.key for child in children if child.is_live]:
            await cancel(store, keys=live, withdraw=True, by_parent=True)
        parents = {child.as_parent for child in children}


def announce_cancellation(hints: Hints) -> None:
    hints.announce(Hint.CANCELLED)
    hints.announce(Hint.WAKEUP)
