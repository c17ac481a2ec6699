"""Reports failed workflows to Sentry, as an `on_failure` hook."""

import re
from functools import partial
from importlib.util import find_spec
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import anyio.to_thread

from forkflow.errors import DefinitionError
from forkflow.model.app import App
from forkflow.model.info import ErrorInfo, WorkflowInfo

_MARGIN = re.compile(r"^ +[|+] ", re.MULTILINE)  # of the members of an exception group
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n((?:  .*\n)+)(?:[\w<>]+\.)*(\w+)(?:: (.*))?")
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (\S+)\n(?:    (.*)\n)?', re.MULTILINE)


def report_to_sentry(app: App, *, messages: bool = False) -> None:
    """Send an event for each workflow that fails, to wherever `sentry_sdk.init()` says.

    An event has the workflow's id, name and version, the failed step, and the errors' types and tracebacks. It has no
    input, result, attribute, local variable or breadcrumb.

    Args:
        app: The app whose workflows to report.
        messages: Also send the errors' messages and lines of source, which may quote a secret or users' data.

    Raises:
        DefinitionError: sentry-sdk isn't installed.
    """
    if find_spec("sentry_sdk") is None:
        raise DefinitionError("report_to_sentry needs sentry-sdk. Install forkflow[sentry].")

    @app.on_failure
    async def sentry(info: WorkflowInfo) -> None:
        # There are fewer of these threads than places in Sentry's queue, which drops what doesn't fit.
        await anyio.to_thread.run_sync(partial(_send, _event(info, messages)))


def _send(event: Any) -> None:
    import sentry_sdk

    with sentry_sdk.new_scope() as scope:
        scope.add_event_processor(_without_others_data)
        sentry_sdk.capture_event(event)
    sentry_sdk.flush()  # the hook counts as done only once the event has left


def _without_others_data(event: Any, _hint: object) -> Any:
    """These were left by whatever the process did last, such as the URLs that other workflows asked for."""
    for field in ("breadcrumbs", "request", "user"):
        event.pop(field, None)
    return event


def _event(info: WorkflowInfo, messages: bool) -> dict[str, Any]:
    error = info.error or ErrorInfo("Error", "", {}, None, None)
    tags = {"workflow": info.workflow, "workflow_id": info.id, "version": info.version, "step": info.failed_step}
    where = f"in step {info.failed_step!r} of {info.workflow!r}" if info.failed_step else f"in {info.workflow!r}"
    chain = _exceptions(error, messages)
    chain[-1]["value"] = error.message if messages else where
    chain[-1]["mechanism"] = {"type": "forkflow", "handled": False}
    return {
        "event_id": uuid5(NAMESPACE_URL, f"{info.id} {info.finished_at}").hex,  # so Sentry drops a repeat
        "level": "error",
        "timestamp": info.finished_at,
        "transaction": info.workflow,
        "tags": {f"forkflow.{name}": value for name, value in tags.items() if value},
        "exception": {"values": chain},
    }


def _exceptions(error: ErrorInfo, messages: bool) -> list[dict[str, Any]]:
    """Read from the stored traceback, with the workflow's own error last."""
    text = error.traceback or ""
    cause: ErrorInfo | None = error
    while cause:  # a message may itself quote a traceback
        if "\n" in cause.message:
            text = text.replace(cause.message, cause.message.partition("\n")[0])
        cause = cause.cause
    chain = [
        {
            "type": kind,
            "value": message if messages else "",
            "stacktrace": {"frames": [_frame(*found, messages=messages) for found in _FRAME.findall(frames)]},
        }
        for frames, kind, message in _TRACEBACK.findall(_MARGIN.sub("", text))
    ]
    own = [index for index, each in enumerate(chain) if each["type"] == error.type]
    last = chain.pop(own[-1]) if own else {"type": error.type}
    return [*chain, last]


def _frame(path: str, line: str, function: str, source: str, *, messages: bool) -> dict[str, Any]:
    frame = {"abs_path": path, "filename": path.rpartition("/")[2], "lineno": int(line), "function": function}
    return frame | {"context_line": source} if messages and source else frame
