"""How much of a worker a recovery may take. With no live traffic that is nearly all of it.

A live workflow waits for several commits in a row, so it is quick only if each batch is small.
"""

from math import inf
from time import monotonic

from forkflow.model.checkpoint import Claim
from forkflow_workers.services.pool import Pool
from forkflow_workers.services.writer import Writer

_WRITES_BESIDE_LIVE = 8
_LIVE_SECONDS = 2.0  # how long live traffic counts as present after its last claim
_HEAD_START_SECONDS = 0.02  # for a live workflow; it is also the longest that a recovery is kept waiting
_UNDER_WAY_SECONDS = 1.0


class RecoveryShare:
    def __init__(self, pool: Pool, writer: Writer) -> None:
        self._pool, self._writer = pool, writer
        self._live_at = self._bulk_at = -inf  # when each was last claimed
        self._not_yet_writing = 0

    @property
    def live_until(self) -> float:
        return self._live_at + _LIVE_SECONDS

    def is_under_way(self) -> bool:
        return monotonic() < self._bulk_at + _UNDER_WAY_SECONDS or self._pool.in_bulk > 0

    def retry_in(self) -> float:
        """When to claim again, since no hint says that the way is clear."""
        return _HEAD_START_SECONDS if monotonic() < self._bulk_at + _UNDER_WAY_SECONDS else inf

    def note(self, claims: list[Claim]) -> None:
        self._not_yet_writing = len(claims)
        kinds = {claim.in_bulk for claim in claims}
        if False in kinds:
            self._live_at = monotonic()
        if True in kinds:
            self._bulk_at = monotonic()

    def room(self, limit: int) -> int:
        pool, now = self._pool, monotonic()
        live = len(pool.held) - pool.in_bulk
        room = pool.size - (pool.size + 8) // 10 - pool.in_bulk  # a tenth of the slots stays free
        if now < self.live_until:
            if live and now - min(self._live_at, self._bulk_at) < _HEAD_START_SECONDS:
                return 0
            # Slow steps write seldom, so this holds back only a recovery that is using the processor.
            room = min(room, _WRITES_BESIDE_LIVE + live - self._writer.backlog - self._not_yet_writing)
        return max(min(room, limit), 0)
