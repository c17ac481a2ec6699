"""Cancels workflows with all their descendants, and times them out.

One that has started is asked to stop, and stays live while it cleans up. Force ends it at once.
"""

from forkflow.errors import WorkflowCancelled, WorkflowTimeout
from forkflow.limits import CLEANUP_SECONDS
from forkflow.model.checkpoint import CANCELLED, TIMED_OUT, Outcome, failure
from forkflow.store.hints import Hint, Hints
from forkflow.store.queries.client import Parent, cancel, children_of
from forkflow.store.queries.rulings import settle_cancelled
from forkflow.store.queries.stopping import ask_to_stop, explain_cancelled_moves, explain_cut_off, overdue
from forkflow.store.query import Store

_UNFINISHED = f"Its clean-up didn't end within {CLEANUP_SECONDS} seconds, so its steps show what may be left to undo."


async def cancel_trees(
    store: Store, keys: list[int], *, force: bool, by_parent: bool = False, reason: str = CANCELLED
) -> int:
    """Call this inside a transaction. Returns how many of `keys` were still live."""
    live, parents = await _cancel(store, keys, force, by_parent, reason)
    await cancel_descendants(store, set(parents), force=force)
    return live


async def withdraw_forks(store: Store, keys: list[int]) -> None:
    """For a recovery that is cancelled. A fork that took a live workflow's place has no failure to go back to."""
    await cancel_trees(store, keys, force=True, by_parent=True)
    lost = failure(
        WorkflowCancelled("It took a live workflow's place in a recovery that was cancelled. Fork it to go on.")
    )
    await explain_cancelled_moves(store, keys=keys, error=lost.error, cause=lost.cause)


async def cancel_descendants(store: Store, parents: set[Parent], *, force: bool) -> None:
    # A level is read only after the one above has ended, and so can spawn no more. One that is only asked to stop
    # may yet spawn, so it does this again before it cleans up. Nothing escapes.
    while parents:
        children = await children_of(store, parents=parents)
        live = [child.key for child in children if child.is_live]
        if live:
            await _cancel(store, live, force, True, CANCELLED)
        # One that was asked before may have spawned children to clean up for it.
        parents = {child.as_parent for child in children if force or not child.was_asked}


async def stop_overdue(store: Store, limit: int) -> int:
    """Time workflows out, and end those whose clean-up has had its time. Call this inside a transaction."""
    found = await overdue(store, limit=limit)
    if keys := [row.key for row in found if row.stop_reason is None]:
        await cancel_trees(store, keys, force=False, reason=TIMED_OUT)
    for reason in (CANCELLED, TIMED_OUT):
        if keys := [row.key for row in found if row.stop_reason == reason]:
            await cancel_trees(store, keys, force=True)
            outcome = _cut_off(reason)
            await explain_cut_off(store, keys=keys, status=outcome.status, error=outcome.error, cause=outcome.cause)
    return len(found)


def _cut_off(reason: str) -> Outcome:
    if reason == TIMED_OUT:
        return failure(WorkflowTimeout(f"The workflow ran past its timeout. {_UNFINISHED}"))
    return failure(WorkflowCancelled(f"The workflow was cancelled. {_UNFINISHED}"))._replace(status=CANCELLED)


async def _cancel(store: Store, keys: list[int], force: bool, by_parent: bool, reason: str) -> tuple[int, list[Parent]]:
    """How many were live, and those whose children must now follow."""
    started = []
    if not force:
        live = await ask_to_stop(store, keys=keys, reason=reason, seconds=CLEANUP_SECONDS, by_parent=by_parent)
        keys, started = [row.key for row in live if not row.has_started], [row for row in live if row.has_started]
    if ended := await cancel(store, keys=keys, withdraw=True, by_parent=by_parent) if keys else []:
        await settle_cancelled(store, keys=keys)
    return len(ended) + len(started), ended + [Parent(row.mailbox, None) for row in started if row.is_first]


def announce_cancellation(hints: Hints) -> None:
    hints.announce(Hint.CANCELLED)
    hints.announce(Hint.WAKEUP)
