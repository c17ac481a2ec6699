"""The client's half of OpenTelemetry tracing. It is on once the application has set a tracer provider.

A run's `trace` is the W3C traceparent of its spans' parent. After a "~" it is only linked to, and the workflow gets
a trace of its own: so it is for forks, and for `start_many`, whose one trace could otherwise hold a million workflows.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

LINK = "~"


def tracer() -> "Tracer | None":
    # An application that traces has imported this, and no other pays for the import.
    if (api := sys.modules.get("opentelemetry.trace")) is None:
        return None
    is_off = isinstance(api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider)
    return None if is_off else api.get_tracer("forkflow")


def traceparent() -> str | None:
    """Of the current span, if there is one."""
    if (api := sys.modules.get("opentelemetry.trace")) is None:
        return None
    span = api.get_current_span().get_span_context()
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}" if span.is_valid else None


@contextmanager
def span(tracer: "Tracer", name: str, attributes: dict[str, Any]) -> Iterator["Span"]:
    """A failure is recorded by its type alone, since a message may quote the user's data."""
    with tracer.start_as_current_span(
        name, attributes=prefixed(attributes), record_exception=False, set_status_on_exception=False
    ) as opened:
        try:
            yield opened
        except Exception as error:
            mark_failed(opened, type(error).__name__)
            raise


def prefixed(attributes: dict[str, Any]) -> dict[str, Any]:
    return {f"forkflow.{key}": value for key, value in attributes.items()}


def mark_failed(span: "Span", error_type: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)
