"""Runs middleware around each stretch that a workflow spends on this worker."""

from contextvars import Context

from forkflow.model.attributes import shown_attributes
from forkflow.model.checkpoint import ERROR, Outcome
from forkflow.model.middleware import Running, Wrappers
from forkflow.model.wrapping import Entered
from forkflow.replay.execution import Execution
from forkflow.values.exceptions import load_exception


class Stretch:
    """Raises what the middleware raised before its `yield`."""

    def __init__(self, wrappers: Wrappers, execution: Execution) -> None:
        claim = execution.claim
        self._trace = claim.trace
        self._running = Running(
            workflow=claim.workflow,
            workflow_id=claim.id,
            version=execution.host.version,
            key=claim.fair_key or None,
            attributes=shown_attributes(claim.attributes),
            trace=claim.trace,
        )
        self._entered = Entered(wrappers, self._running)

    def context(self) -> Context:
        """For the workflow. A copy, since a context can't be entered twice, and the workflow's last act ends this."""
        return self._entered.context.copy()

    def end(self, outcome: Outcome) -> Outcome:
        self._running.status = outcome.status
        self._entered.leave(load_exception(outcome.error) if outcome.status == ERROR and outcome.error else None)
        trace = self._running.trace
        return outcome if trace == self._trace else outcome._replace(trace=trace)
