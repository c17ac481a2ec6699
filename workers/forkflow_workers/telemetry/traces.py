"""A span for each stretch that a workflow spends on a worker, and for each attempt of a step."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager

from opentelemetry.context import Context
from opentelemetry.trace import Link, SpanKind, Tracer, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from forkflow import tracing
from forkflow.replay.checkpoint import ERROR, Outcome
from forkflow.replay.execution import Execution
from forkflow.replay.step_call import StepCall


class Traces:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    async def run(self, execution: Execution, proceed: Callable[[], Awaitable[Outcome]]) -> Outcome:
        claim, stored = execution.claim, execution.claim.trace or ""
        other = TraceContextTextMapPropagator().extract({"traceparent": stored.lstrip(tracing.LINK)}, Context())
        is_linked = stored.startswith(tracing.LINK)
        with tracing.span(
            self._tracer,
            f"workflow {claim.workflow}",
            _identity(execution),
            context=Context() if is_linked else other,
            links=[Link(get_current_span(other).get_span_context())] if is_linked else [],
            kind=SpanKind.CONSUMER,
        ) as span:
            outcome = await proceed()
            span.set_attribute("forkflow.status", outcome.status)
            if outcome.status == ERROR and execution.error_type:
                tracing.mark_failed(span, execution.error_type.__name__)
            # The root of a new trace is stored, so that the workflow's later spans and its forks find it.
            return outcome._replace(trace=tracing.traceparent()) if is_linked or not stored else outcome

    def attempt(self, call: StepCall) -> AbstractContextManager[object]:
        name = call.operation.name
        attributes = _identity(call.execution) | {"step": name, "attempt": call.attempt}
        return tracing.span(self._tracer, f"step {name}", attributes)


def _identity(execution: Execution) -> dict[str, object]:
    claim = execution.claim
    return {"workflow": claim.workflow, "workflow_id": claim.id, "version": execution.host.version}
