"""Prometheus metrics. Their labels are names from the code, never ids or values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from forkflow.model.checkpoint import CANCELLED, ERROR, SUCCESS, Outcome
from forkflow.replay.execution import Execution
from forkflow.replay.step_call import StepCall
from forkflow_workers.services.wiring import Services

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 3600)


class Metrics:
    def __init__(self, services: Services) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("forkflow_worker_info", "Its version", ["version"], registry=registry).labels(services.pool.version).set(
            1
        )
        for name, description, read in (
            ("healthy", "1 while /health answers 200", services.is_working),
            ("slots", "Workflows that it may run at once", lambda: services.pool.size),
            ("slots_used", "Workflows that it holds", lambda: len(services.pool.held)),
            ("writes_waiting", "Checkpoints and outcomes not yet committed", lambda: services.writer.backlog),
            ("loaded_bytes", "Inputs and histories of the large workflows that it runs", lambda: services.loader.used),
        ):
            Gauge(f"forkflow_{name}", description, registry=registry).set_function(read)
        self._workflows = Counter(
            "forkflow_workflows", "Workflows that left this worker, and how", ["workflow", "status"], registry=registry
        )
        self._steps = Histogram(
            "forkflow_step_seconds", "Attempts of steps", ["step", "status"], buckets=_SECONDS, registry=registry
        )

    def begin(self, execution: Execution) -> Callable[[Outcome], Outcome]:
        return partial(self._count, execution.claim.workflow)

    def _count(self, workflow: str, outcome: Outcome) -> Outcome:
        self._workflows.labels(workflow, outcome.status).inc()
        return outcome

    @contextmanager
    def attempt(self, call: StepCall) -> Iterator[None]:
        began, status = monotonic(), str(CANCELLED)
        try:
            yield
            status = SUCCESS
        except Exception:
            status = ERROR
            raise
        finally:
            self._steps.labels(call.operation.name, status).observe(monotonic() - began)
