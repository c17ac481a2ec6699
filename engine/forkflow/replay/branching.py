"""Gives each task that a workflow creates a branch whose path is the same on every replay."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from types import CoroutineType, FrameType
from typing import Any

from forkflow.errors import ForkflowError
from forkflow.replay.scope import Branch
from forkflow.values.digest import digest, digest_arguments
from forkflow.values.snapshot import is_data
from forkflow.values.tags import Misfit


class BranchTask(asyncio.Task[Any]):
    """Hashes by its path, so that a set of tasks, as `asyncio.wait` returns, has the same order on replay."""

    def __init__(self, coroutine: Any, branch: Branch, **options: Any) -> None:
        self._hash = digest([branch.execution.claim.lineage, branch.path])
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._hash


def branch_for(coroutine: Coroutine[Any, Any, Any], parent: Branch, frame: FrameType | None) -> Branch:
    """`frame` is the caller of the task factory."""
    # The garbage collector closes an async generator in a task, at no fixed point.
    tag = "gc-" if type(coroutine).__name__ == "async_generator_athrow" else ""
    while frame and frame.f_globals.get("__name__", "").startswith("asyncio"):
        caller = frame.f_code.co_qualname
        if caller == "wait_for":  # makes a task on Python 3.11 only, and its caller waits meanwhile
            return parent
        if caller == "as_completed":  # makes its tasks in set order
            tag = _place_among(frame.f_locals["fs"], coroutine, parent)
            break
        frame = frame.f_back
    execution = parent.execution
    return parent.spawn(tag, execution.turns.latest, execution.being_handled(parent))


def _place_among(given: object, coroutine: Any, parent: Branch) -> str:
    if isinstance(given, list | tuple):
        if id(coroutine) not in parent.places:
            parent.places = {id(each): place for place, each in enumerate(given)}
        return f"{parent.places.pop(id(coroutine), '')}-"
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
    with suppress(Misfit):
        tag = f"{digest_arguments({'()': frame.f_code.co_name, **arguments}, {}) % 2**48:012x}-"
    is_ours = frame.f_globals.get("__name__", "").startswith("forkflow.")  # a step call has its identity already
    if parent.has_spawned(tag) and not is_ours and (tag == "-" or not is_data(arguments)):
        advice = "Pass as_completed a list, so that replay can go by their order."
        parent.execution.halt(ForkflowError(f"Calls of {frame.f_code.co_name} can't be told apart. {advice}"))
    return tag
