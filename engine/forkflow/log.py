"""Logging that follows the application's configuration and never sets its own."""

import logging
from traceback import format_tb
from typing import Any


def logger() -> Any:
    """A structlog logger where the application uses structlog, else one that feeds `logging`."""
    import structlog  # slow to import, and a healthy client never logs

    if structlog.is_configured():
        return structlog.get_logger("forkflow")
    # Unconfigured structlog would print to the application's standard output.
    return structlog.wrap_logger(
        logging.getLogger("forkflow"),
        processors=[structlog.stdlib.filter_by_level, _as_line],
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def without_messages(error: BaseException) -> str:
    """A traceback that is safe to log: an exception's message may quote users' data."""
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return "".join([*format_tb(error.__traceback__), f"{type(error).__name__}\n", *map(without_messages, members)])


def _as_line(_logger: object, _level: str, event: Any) -> Any:
    message, exc_info = event.pop("event"), event.pop("exc_info", None)
    fields = "".join(f" {name}={value!r}" for name, value in event.items())
    return (f"forkflow: {message}{fields}",), {"exc_info": exc_info}
