"""Prometheus metrics. Their labels are names from the code, never ids or values."""

from collections.abc import Iterator
from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from forkflow.model.checkpoint import CANCELLED, ERROR, SUCCESS
from forkflow.model.middleware import Attempt, Middleware, Running
from forkflow_workers.services.wiring import Services

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 3600)


class _Gauges:
    """Read on demand. With PROMETHEUS_MULTIPROC_DIR set, a `Gauge` would also leave a 0 in that folder."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[Metric]:
        services = self._services
        info = GaugeMetricFamily("forkflow_worker_info", "Its version", labels=["version"])
        info.add_metric([services.pool.version], 1)
        yield info
        for name, description, value in (
            ("healthy", "1 while /health answers 200", not services.health.problems()),
            ("slots", "Workflows that it may run at once", services.pool.size),
            ("slots_used", "Workflows that it holds", len(services.pool.held)),
            ("writes_waiting", "Checkpoints and outcomes not yet committed", services.writer.backlog),
            (
                "loaded_bytes",
                "Large inputs, histories and results of the workflows that it runs",
                services.pool.memory.used,
            ),
            ("abandoned_threads", "Threads that run on after their attempts", services.pool.runners.abandoned),
        ):
            yield GaugeMetricFamily(f"forkflow_{name}", description, value)


class Metrics(Middleware):
    def __init__(self, services: Services) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Gauges(services))
        self._workflows = Counter(
            "forkflow_workflows", "Workflows that left this worker, and how", ["workflow", "status"], registry=registry
        )
        self._steps = Histogram(
            "forkflow_step_seconds", "Attempts of steps", ["step", "status"], buckets=_SECONDS, registry=registry
        )

    def workflow(self, running: Running) -> Iterator[None]:
        try:
            yield
        finally:
            self._workflows.labels(running.workflow, running.status).inc()

    def step(self, attempt: Attempt) -> Iterator[None]:
        began, status = monotonic(), str(CANCELLED)
        try:
            yield
            status = SUCCESS
        except Exception:
            status = ERROR
            raise
        finally:
            self._steps.labels(attempt.step, status).observe(monotonic() - began)
