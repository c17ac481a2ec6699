"""OpenTelemetry tracing, as middleware. It is on once the application has set a tracer provider.

A run's `trace` is the W3C traceparent of its spans' parent. After a "~" it is only linked to, and the workflow gets
a trace of its own: so it is for forks, and for `start_many`, whose one trace could otherwise hold a million workflows.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from forkflow.model.middleware import Attempt, Middleware, Running, Starting

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_LINK = "~"


def tracing() -> "Tracing | None":
    # An application that traces has imported this, and no other pays for the import.
    if (api := sys.modules.get("opentelemetry.trace")) is None:
        return None
    is_off = isinstance(api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider)
    return None if is_off else Tracing(api, api.get_tracer("forkflow"))


class Tracing(Middleware):
    def __init__(self, api: Any, tracer: "Tracer") -> None:
        self._api, self._tracer = api, tracer

    def start(self, starting: Starting) -> Iterator[None]:
        if starting.parent or starting.is_in_batch:
            parent = self._traceparent()
            starting.trace = _LINK + parent if parent and starting.is_in_batch else parent
            return
        with self._span(f"start {starting.workflow}", starting, {}):
            starting.trace = self._traceparent()
            yield

    def workflow(self, running: Running) -> Iterator[None]:
        from opentelemetry.context import Context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        api, stored = self._api, running.trace or ""
        other = TraceContextTextMapPropagator().extract({"traceparent": stored.lstrip(_LINK)}, Context())
        is_linked = stored.startswith(_LINK)
        with self._span(
            f"workflow {running.workflow}",
            running,
            {"version": running.version},
            context=Context() if is_linked else other,
            kind=api.SpanKind.CONSUMER,
            links=[api.Link(api.get_current_span(other).get_span_context())] if is_linked else [],
        ) as span:
            if is_linked or not stored:  # the root of a new trace, which its later spans and its forks must find
                running.trace = self._traceparent()
            try:
                yield
            finally:
                span.set_attribute("forkflow.status", running.status)

    def step(self, attempt: Attempt) -> Iterator[None]:
        more = {"version": attempt.version, "step": attempt.step, "attempt": attempt.number}
        with self._span(f"step {attempt.step}", attempt, more):
            yield

    def _traceparent(self) -> str | None:
        span = self._api.get_current_span().get_span_context()
        return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}" if span.is_valid else None

    @contextmanager
    def _span(
        self, name: str, of: Starting | Running | Attempt, more: dict[str, Any], **options: Any
    ) -> Iterator["Span"]:
        """A failure is recorded by its type alone, since a message may quote the user's data."""
        fields = {"workflow": of.workflow, "workflow_id": of.workflow_id, **more}
        attributes = {f"forkflow.{key}": value for key, value in fields.items()}
        with self._tracer.start_as_current_span(
            name, attributes=attributes, record_exception=False, set_status_on_exception=False, **options
        ) as span:
            try:
                yield span
            except Exception as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(self._api.StatusCode.ERROR)
                raise
