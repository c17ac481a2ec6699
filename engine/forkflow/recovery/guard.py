"""Judges a recovery's forks by its failure rate."""

from dataclasses import replace
from typing import NamedTuple

import orjson

from forkflow.model.progress import Progress, RecoveryState
from forkflow.recovery.controls import Controls
from forkflow.store.queries import recovery as queries
from forkflow.store.query import Store

_LEAST_SAMPLE = 20


class FailureCount(NamedTuple):
    """Only what ended since a guard was last overruled counts. A canary that is cancelled hasn't passed."""

    failed: int
    cancelled: int
    ended: int
    sample: int
    limit: float

    @classmethod
    def of(cls, progress: Progress, recovery: queries.RecoveryStanding, controls: Controls) -> "FailureCount":
        failed, cancelled = progress.failed - recovery.failed_before, progress.cancelled * recovery.is_in_canary
        ended = failed + cancelled + progress.succeeded - recovery.succeeded_before
        # Failures often end first, so the first few forks aren't judged by themselves.
        sample = max(ended, min(controls.canary or _LEAST_SAMPLE, ended + progress.live + progress.remaining))
        return cls(failed, cancelled, ended, sample, controls.max_failure_rate or 0)

    @property
    def are_too_many(self) -> bool:
        return self.failed + self.cancelled > self.limit * self.sample

    def __str__(self) -> str:
        limit = f"{100 * self.limit:g}%"
        what = f"{self.failed:,} of {self.ended:,} forks failed again"
        if self.cancelled:
            what += f" and {self.cancelled:,} {'was' if self.cancelled == 1 else 'were'} cancelled"
        if self.are_too_many:
            return f"{what}, which is more than {limit}."
        return f"It paused when more than {limit} had failed. By now, {what}."


async def read_progress(store: Store, key: int) -> Progress:
    """Forks that were running go on ending after a pause, so its reason is counted afresh."""
    progress = await queries.progress(store, request=key)
    if progress.state == RecoveryState.PAUSED and (recovery := await queries.recovery(store, request=key)).is_failing:
        return replace(
            progress, reason=str(FailureCount.of(progress, recovery, Controls(**orjson.loads(recovery.controls))))
        )
    return progress
