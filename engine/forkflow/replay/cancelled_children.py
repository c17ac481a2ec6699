"""The children that a workflow's own code has cancelled.

Each cleans up like any cancelled workflow, and an effect that it has under way finishes. So its parent makes no new
call, and doesn't end, until the child and its descendants have ended. Nothing is recorded: replay cancels them again.
"""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from forkflow.model.checkpoint import Checkpoint
from forkflow.model.stops import from_child, others_doubt

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution

# Only a child's own end wakes its parent, and not a grandchild's.
_POLL_SECONDS, _GRANDCHILD_POLL_SECONDS = 5.0, 1.0


class CancelledChildren:
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self._cleaning_up: dict[str, Checkpoint | None] = {}  # each with the checkpoint of the call that awaited it
        self._next_look: asyncio.Event | None = None
        self.is_body_over = False  # the workflow's code has returned or raised, and only this wait is left

    def add(self, id: str, checkpoint: Checkpoint | None) -> None:
        """What the child leaves done then counts as not asked for, like the result of a step that came too late."""
        self._cleaning_up[id] = checkpoint
        self._look_soon()

    async def wait(self) -> None:
        while self._cleaning_up:
            await self._look_soon().wait()
            if id := next(reversed(self._cleaning_up), None):
                await wait_for_news(self._execution, id)

    async def wait_at_the_end(self) -> None:
        """A workflow that is cancelled meanwhile waits no longer, and keeps the ending that its code came to."""
        execution = self._execution
        if execution.turns.is_open and not execution.stopping:
            self.is_body_over = True
            with suppress(asyncio.CancelledError):
                await self.wait()
                await execution.turn(execution.history.next_seq - 0.5)  # other tasks may have gone on meanwhile
            if execution.is_closed:
                raise asyncio.CancelledError

    def _look_soon(self) -> asyncio.Event:
        """All who ask in one turn of the loop share one look."""
        if self._next_look is None:
            self._next_look = asyncio.Event()
            self._execution.ledger.update(self._look(self._next_look))
        return self._next_look

    async def _look(self, has_looked: asyncio.Event) -> None:
        execution, ids, self._next_look = self._execution, list(self._cleaning_up), None
        children, claim = execution.host.children, execution.claim
        are_live = await asyncio.gather(*(children.is_cleaning_up(claim, id) for id in ids))
        ended = [id for id, is_live in zip(ids, are_live, strict=True) if not is_live]
        for id, doubt in zip(ended, await asyncio.gather(*(children.abandon(claim, id) for id in ended)), strict=True):
            checkpoint = self._cleaning_up.pop(id, None)
            if doubt:
                execution.halt(from_child(others_doubt(*doubt), id), checkpoint)
        has_looked.set()


async def wait_for_news(execution: "Execution", id: str) -> None:
    """Return when a child that is cleaning up may have ended, with its descendants."""
    waits, now = execution.waits, execution.host.clock.earliest()
    if id in waits.ended:
        await waits.wait(now + _GRANDCHILD_POLL_SECONDS)
    else:
        await waits.wait(now + _POLL_SECONDS, ("child", id))
