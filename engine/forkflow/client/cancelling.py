"""Cancels workflows with all their descendants."""

from forkflow.store.hints import Hints, Topic
from forkflow.store.link import Fetcher
from forkflow.store.statements import columns


async def cancel_trees(store: Fetcher, keys: list[int], *, by_parent: bool = False) -> int:
    """Call this inside a transaction. Returns how many of `keys` were still live."""
    cancelled = await store.fetch("cancel", keys=keys, withdraw=True, by_parent=by_parent)
    await cancel_descendants(store, {(row["mailbox"], row["withdrawn_from"]) for row in cancelled})
    return len(cancelled)


async def cancel_descendants(store: Fetcher, parents: set[tuple[int, int | None]]) -> None:
    # A level is read only after the one above is cancelled and so can spawn no more. Nothing escapes.
    while parents:
        children = await store.fetch("children_of", **columns(("mailbox", "withdrawn_from"), parents))
        if live := [child["key"] for child in children if child["is_live"]]:
            await store.fetch("cancel", keys=live, withdraw=True, by_parent=True)
        parents = {(child["mailbox"], child["withdrawn_from"]) for child in children}


def announce_cancellation(hints: Hints) -> None:
    hints.announce(Topic.CANCELLED)
    hints.announce(Topic.DOORBELL)
