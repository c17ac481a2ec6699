"""A call of a workflow as the row that starts it."""

import os
import time
from typing import Any, NamedTuple

from forkflow.errors import InvalidArgument
from forkflow.limits import check_lane
from forkflow.model.call import Call, check_debounce
from forkflow.model.workflow import Workflow
from forkflow.tuples import constructor
from forkflow.values.codec import dump_plain

DEFAULT_QUEUE = "default"

_NO_CALL = "Is it a step, or does a decorator stand above @app.workflow? Put that one beneath it."


class NewRun(NamedTuple):
    id: str
    workflow: str
    queue: str
    version: str
    priority: int
    input: str
    attributes: str | None
    delay: float | None
    timeout: float | None
    key: str | None
    dedupe: str | None
    is_debounced: bool | None
    trace: str | None = None
    is_timeout_declared: bool | None = None
    parent: int | None = None
    spawn_id: int | None = None
    spawned_in: int | None = None
    call_digest: int | None = None
    is_branch: bool | None = None
    in_bulk: bool | None = None
    held_by: int | None = None
    root: int | None = None
    allow_new: str | None = None


class Start(NamedTuple):
    run: NewRun
    call: Call[Any]


_new_run, _new_start = constructor(NewRun), constructor(Start)


def new_start(call: Call[Any], stored_input: str | None = None) -> Start:
    if not isinstance(call, Call):
        hint = f"Call it first, as in {call.name}(...)." if isinstance(call, Workflow) else _NO_CALL
        hint = f"To go by name, use forkflow.Call({call!r:.80}, ...)." if isinstance(call, str) else hint
        raise InvalidArgument(f"Expected a call of a workflow, such as bill('c42'), not {type(call).__name__}. {hint}")
    option: Any = call.settings.get
    attributes, debounce, timeout = option("attributes"), option("debounce"), option("timeout")
    if debounce:
        check_debounce(call.settings)
    run = _new_run(
        # Generated ids sort by time, so that their index grows at one end.
        option("id") or f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}",
        call.workflow,
        option("queue", DEFAULT_QUEUE),
        option("version", ""),
        option("priority", 0),
        input=stored_input or call.stored_input(),
        attributes=dump_plain(attributes, "attributes") if attributes else None,
        delay=debounce or option("delay") or None,
        timeout=timeout,
        key=option("key"),
        dedupe=option("dedupe"),
        is_debounced=True if debounce else None,
        is_timeout_declared=True if timeout and call.definition and timeout == call.definition.timeout else None,
    )
    check_lane(run.workflow, run.queue, run.key)
    return _new_start(run, call)
