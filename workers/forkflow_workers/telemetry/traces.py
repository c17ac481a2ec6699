"""A span for each stretch that a workflow spends on a worker, and for each attempt of a step."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from opentelemetry.context import Context, attach
from opentelemetry.trace import Link, SpanKind, Tracer, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from forkflow import tracing
from forkflow.model.checkpoint import ERROR, Outcome
from forkflow.replay.execution import Execution
from forkflow.replay.step_call import StepCall


class Traces:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def begin(self, execution: Execution) -> Callable[[Outcome], Outcome]:
        claim, stored = execution.claim, execution.claim.trace or ""
        other = TraceContextTextMapPropagator().extract({"traceparent": stored.lstrip(tracing.LINK)}, Context())
        is_linked = stored.startswith(tracing.LINK)
        span = self._tracer.start_span(
            f"workflow {claim.workflow}",
            Context() if is_linked else other,
            SpanKind.CONSUMER,
            tracing.prefixed(_identity(execution)),
            [Link(get_current_span(other).get_span_context())] if is_linked else [],
        )
        attach(set_span_in_context(span))  # the context ends with the execution, so it needs no detaching
        # The root of a new trace is stored, so that the workflow's later spans and its forks find it.
        root = tracing.traceparent() if is_linked or not stored else None

        def finish(outcome: Outcome) -> Outcome:
            span.set_attribute("forkflow.status", outcome.status)
            if outcome.status == ERROR and execution.error_type:
                tracing.mark_failed(span, execution.error_type.__name__)
            span.end()
            return outcome._replace(trace=root)

        return finish

    def attempt(self, call: StepCall) -> AbstractContextManager[object]:
        name = call.operation.name
        attributes = _identity(call.execution) | {"step": name, "attempt": call.attempt}
        return tracing.span(self._tracer, f"step {name}", attributes)


def _identity(execution: Execution) -> dict[str, object]:
    claim = execution.claim
    return {"workflow": claim.workflow, "workflow_id": claim.id, "version": execution.host.version}
