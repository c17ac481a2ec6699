"""Cancels workflows with all their descendants."""

from forkflow.store.hints import Hint, Hints
from forkflow.store.queries.client import Parent, cancel, children_of
from forkflow.store.queries.rulings import settle_cancelled
from forkflow.store.query import Store


async def cancel_trees(store: Store, keys: list[int], *, by_parent: bool = False) -> int:
    """Call this inside a transaction. Returns how many of `keys` were still live."""
    cancelled = await _cancel(store, keys, by_parent)
    await cancel_descendants(store, set(cancelled))
    return len(cancelled)


async def cancel_descendants(store: Store, parents: set[Parent]) -> None:
    # A level is read only after the one above is cancelled and so can spawn no more. Nothing escapes.
    while parents:
        children = await children_of(store, parents=parents)
        if live := [child.key for child in children if child.is_live]:
            await _cancel(store, live, True)
        parents = {child.as_parent for child in children}


async def _cancel(store: Store, keys: list[int], by_parent: bool) -> list[Parent]:
    if cancelled := await cancel(store, keys=keys, withdraw=True, by_parent=by_parent):
        await settle_cancelled(store, keys=keys)
    return cancelled


def announce_cancellation(hints: Hints) -> None:
    hints.announce(Hint.CANCELLED)
    hints.announce(Hint.WAKEUP)
