"""Cancels workflows with all their descendants."""

from forkflow.store.hints import Hints, Topic
from forkflow.store.link import Fetcher


async def cancel_trees(store: Fetcher, keys: list[int]) -> int:
    """Call this inside a transaction. Returns how many of `keys` were still live."""
    cancelled = await store.fetch("cancel", keys=keys, withdraw=True)
    await cancel_descendants(store, [row["mailbox"] for row in cancelled])
    return len(cancelled)


async def cancel_descendants(store: Fetcher, mailboxes: list[int]) -> None:
    # A level is read only after the one above is cancelled and so can spawn no more. Nothing escapes.
    while mailboxes:
        children = await store.fetch("children_of", mailboxes=mailboxes)
        if live := [child["key"] for child in children if child["is_live"]]:
            await store.fetch("cancel", keys=live, withdraw=True)
        mailboxes = list({child["mailbox"] for child in children})


def announce_cancellation(hints: Hints) -> None:
    hints.announce(Topic.CANCELLED)
    hints.announce(Topic.DOORBELL)
