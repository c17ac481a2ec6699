"""How a recovery shares a worker with live traffic.

A live workflow waits for several commits in a row, and each takes a few turns of the event loop. So a recovery has a
connection of its own for its large batches, and beside live traffic only a few of its workflows go on in each turn.
While a live workflow is committing, they leave it the processor.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from math import inf
from time import monotonic
from typing import NoReturn, TypeAlias

from forkflow.model.checkpoint import Claim

Reply: TypeAlias = tuple["asyncio.Future[bool | None]", bool | None]  # to a workflow that waits for its commit

_REPLIES_IN_A_TURN = 2
_CLAIMS_BESIDE_LIVE = 10  # these all begin in one turn
_WAITING_SHARE = 0.5  # the most of its time that a recovery spends waiting for live commits
_WAIT_SECONDS, _SAVED_UP_SECONDS = 0.001, 0.1
_LIVE_SECONDS = 2.0  # how long live traffic counts as present after its last claim
_RETRY_SECONDS = 0.02
_UNDER_WAY_SECONDS = 1.0


def reply_now(replies: Iterable[Reply]) -> None:
    for committed, is_refused in replies:
        if not committed.done():
            committed.set_result(is_refused)


class RecoveryShare:
    def __init__(self, slots: int, is_live_committing: Callable[[], bool]) -> None:
        self._is_live_committing = is_live_committing
        self._may_wait_from = -inf
        self.held: set[int] = set()  # the tokens of the claims that are part of a recovery
        self._slots = slots - (slots + 8) // 10  # a tenth stays free
        self._live_at = self._bulk_at = -inf  # when each was last claimed
        self._replies: deque[Reply] = deque()
        self._has_replies = asyncio.Event()

    @property
    def live_until(self) -> float:
        return self._live_at + _LIVE_SECONDS

    @property
    def unsent_replies(self) -> int:
        return len(self._replies)

    def is_under_way(self) -> bool:
        return monotonic() < self._bulk_at + _UNDER_WAY_SECONDS or bool(self.held)

    def retry_in(self) -> float:
        """When to claim again, since no hint says that the way is clear."""
        return _RETRY_SECONDS if monotonic() < self._bulk_at + _UNDER_WAY_SECONDS else inf

    def note(self, claims: list[Claim]) -> None:
        in_bulk = [claim.token for claim in claims if claim.in_bulk]
        self.held.update(in_bulk)
        if len(in_bulk) < len(claims):
            self._live_at = monotonic()
        if in_bulk:
            self._bulk_at = monotonic()

    def room(self, limit: int) -> int:
        if monotonic() < self.live_until:
            limit = min(limit, _CLAIMS_BESIDE_LIVE)
        return max(min(self._slots - len(self.held), limit), 0)

    def reply(self, replies: list[Reply]) -> None:
        """Lets a recovery's workflows go on, in this order."""
        if self._replies or monotonic() < self.live_until:
            self._replies.extend(replies)
            self._has_replies.set()
        else:
            reply_now(replies)

    async def run(self) -> NoReturn:
        while True:
            await self._has_replies.wait()
            while self._replies:
                await self._give_way()
                reply_now(self._replies.popleft() for _ in range(min(len(self._replies), _REPLIES_IN_A_TURN)))
                await asyncio.sleep(0)
            self._has_replies.clear()

    async def _give_way(self) -> None:
        while self._is_live_committing() and (began := monotonic()) > self._may_wait_from:
            await asyncio.sleep(_WAIT_SECONDS)
            waited = monotonic() - began
            self._may_wait_from = max(self._may_wait_from, began - _SAVED_UP_SECONDS) + waited / _WAITING_SHARE
