"""Whether a worker is working, and if not, why."""

from collections.abc import Iterator
from time import monotonic

from forkflow.store.hints import POLL_SECONDS
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.outage import Failing
from forkflow_workers.services.runners import Runners
from forkflow_workers.services.scheduler import Scheduler
from forkflow_workers.services.writer import Writers


class Health:
    """Any thread may ask, so that there is an answer while a step blocks the event loop."""

    def __init__(self, lease: Lease, scheduler: Scheduler, writer: Writers, runners: Runners) -> None:
        self.failing: dict[str, Failing] = {}
        self._lease, self._scheduler, self._writer, self._runners = lease, scheduler, writer, runners
        self._patience = max(lease.seconds, 4 * POLL_SECONDS)

    def problems(self) -> list[str]:
        """Each is a sentence. A failure counts once it has lasted as long as a lease."""
        found = [*self._stalls(), *self._failures(), *self._runners.problems(self._patience)]
        return found or ([] if self._lease.is_valid() else ["The worker has no lease, since it can't renew it."])

    def _stalls(self) -> Iterator[str]:
        too_long_ago, how_long = monotonic() - self._patience, f"for over {self._patience:g} seconds"
        if self._scheduler.reviewed_at < too_long_ago and self._lease.watchdog.blocked_for:
            yield str(self._lease.watchdog.blocker())
        elif self._scheduler.reviewed_at < too_long_ago:
            yield f"The worker hasn't been able to look for work {how_long}."
        elif self._writer.sending_since < too_long_ago:
            yield f"The database hasn't committed the worker's writes {how_long}."

    def _failures(self) -> Iterator[str]:
        for service, (since, last, error) in self.failing.copy().items():
            if last - since > self._patience and monotonic() - last < 2 * self._patience:  # and it is still tried
                yield f"The database keeps failing for {service}: {error}"
