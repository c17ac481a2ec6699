"""Gives each task that a workflow creates a path that is the same on every replay."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from types import CoroutineType, FrameType
from typing import Any

from forkflow.errors import ForkflowError
from forkflow.replay.asyncio_internals import closes_a_generator, creator_of_task
from forkflow.replay.task import WorkflowTask
from forkflow.values.digest import digest, digest_of_task
from forkflow.values.snapshot import is_data
from forkflow.values.tags import BadValue


class OrderedTask(asyncio.Task[Any]):
    """Hashes by its path, so that a set of tasks, as `asyncio.wait` returns, has the same order on replay."""

    def __init__(self, coroutine: Any, identity: WorkflowTask, **options: Any) -> None:
        self._hash = digest([identity.execution.claim.lineage, identity.path])
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._hash


def task_for(coroutine: Coroutine[Any, Any, Any], parent: WorkflowTask, frame: FrameType | None) -> WorkflowTask:
    """`frame` is the caller of the loop's `create_task`."""
    creator = creator_of_task(frame)
    if creator.is_wait_for:
        return parent
    tag = "gc-" if closes_a_generator(coroutine) else ""  # that happens at no fixed point
    if creator.as_completed is not None:
        tag = _tag_among(creator.as_completed, coroutine, parent)
    execution = parent.execution
    return parent.spawn(tag, execution.turns.latest, execution.being_handled(parent))


def _tag_among(given: object, coroutine: Any, parent: WorkflowTask) -> str:
    if isinstance(given, list | tuple):
        if id(coroutine) not in parent.indexes:
            parent.indexes = {id(each): index for index, each in enumerate(given)}
        return f"{parent.indexes.pop(id(coroutine), '')}-"
    # A generator or a set has no order to go by, so its coroutines are told apart by function and arguments.
    if not isinstance(coroutine, CoroutineType) or (frame := coroutine.cr_frame) is None:
        return ""
    arguments = {
        name: value
        for name, value in frame.f_locals.items()
        # What a closure shares may have changed since the first run, unless it is a simple constant.
        if name not in frame.f_code.co_freevars or type(value) in (str, int, float)
    }
    tag = "-"
    with suppress(BadValue):
        tag = f"{digest_of_task({'()': frame.f_code.co_name, **arguments}) % 2**48:012x}-"
    is_ours = frame.f_globals.get("__name__", "").startswith("forkflow.")  # a step call has its identity already
    if parent.has_spawned(tag) and not is_ours and (tag == "-" or not is_data(arguments)):
        advice = "Pass as_completed a list, so that replay can go by their order."
        parent.execution.halt(ForkflowError(f"Calls of {frame.f_code.co_name} can't be told apart. {advice}"))
    return tag
