"""Logging for a process that Forkflow owns. The library never calls this."""

import logging
import sys
from typing import Any, Literal, TypeAlias

import structlog

from forkflow import log_context
from forkflow.values.urls import mask_urls

LogFormat: TypeAlias = Literal["text", "json"]
LogLevel: TypeAlias = Literal["debug", "info", "warning", "error"]

chosen: dict[str, Any] = {}  # the arguments of `configure_logs`, for the processes that run steps


def configure_logs(format: LogFormat, level: LogLevel) -> None:
    """Send structlog's events and those of `logging` to standard error, in one format."""
    chosen.update(format=format, level=level)
    context: list[Any] = [
        structlog.contextvars.merge_contextvars,
        lambda _logger, _level, event: log_context() | event,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.CallsiteParameterAdder([structlog.processors.CallsiteParameter.PROCESS]),
        # As plain text: a rich traceback would show local variables, and with them users' data.
        structlog.processors.format_exc_info,
        _with_urls_masked,
    ]
    renderer: Any = structlog.processors.JSONRenderer()
    if format == "text":
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,
        )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=context))
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *context,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _with_urls_masked(_logger: object, _level: str, event: dict[str, Any]) -> dict[str, Any]:
    """httpx logs the URL of each request, and a library's traceback may quote one."""
    return {name: mask_urls(item) if type(item) is str else item for name, item in event.items()}
