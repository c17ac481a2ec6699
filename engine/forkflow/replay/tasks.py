"""The asyncio tasks that belong to one execution: the workflow's own, and those that run its steps."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from forkflow.model.scope import scope

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall
    from forkflow.replay.task import WorkflowTask

_ENDING_POLL_SECONDS = 0.05  # a call that stops the workflow never returns


class Tasks:
    __slots__ = ("_ended", "_last_call", "_of_steps", "_own", "by_path", "unawaited")

    def __init__(self) -> None:
        self.by_path: dict[str, WorkflowTask] = {}  # all that the workflow has created
        self._own: dict[asyncio.Task[Any], None] = {}
        self._of_steps: dict[StepCall, asyncio.Task[None]] = {}
        self._ended: list[str] = []
        self._last_call: StepCall | None = None
        self.unawaited: dict[StepCall, None] = {}

    @property
    def has_steps(self) -> bool:
        return bool(self._of_steps)

    @property
    def calls(self) -> "list[StepCall]":
        return list(self._of_steps)

    def adopt(self, task: "asyncio.Task[Any]", identity: "WorkflowTask", *, is_new: bool) -> None:
        """A task that the workflow created. Unless `is_new`, it acts for one that waits meanwhile."""
        work = identity.execution.work

        def forget(_: object) -> None:
            del self._own[task]
            if not task.cancelled():
                task.exception()  # or asyncio would log it, with the user's data in its message
            work.task_ended()
            if is_new:
                identity.is_alive = False
                self._ended.append(identity.path)

        self.by_path[identity.path], self._own[task] = identity, None
        work.task_began()
        task.add_done_callback(forget)

    def take_ended(self) -> list[str]:
        """The paths of the tasks that have ended since this was last asked."""
        ended, self._ended = self._ended, []
        return ended

    async def until_recorded(self, call: "StepCall") -> None:
        """Return once an attempt under way has ended, and all that it wrote is committed."""
        while call.is_attempting and call in self._of_steps and call.execution.is_open:
            await asyncio.wait([self._of_steps[call]], timeout=_ENDING_POLL_SECONDS)
        if (last_write := call.execution.last_write) is not None:
            await asyncio.wait([last_write])

    def start_for(self, call: "StepCall", perform: Callable[[], Coroutine[Any, Any, None]]) -> None:
        context = copy_context()
        context.run(scope.set, call)
        task = self._of_steps[call] = asyncio.Task(perform(), loop=call.execution.host.loop, context=context)
        if (work := call.execution.work).on_change:  # whoever watches mustn't think it blocked before the task begins
            work.call_began()
            call.execution.host.loop.call_soon(work.call_ended, context=context)

        def forget(_: object) -> None:
            self._of_steps.pop(call, None)
            if not task.cancelled() and (error := task.exception()):
                call.execution.halt(error)

        task.add_done_callback(forget, context=context)

    def cancel_for(self, call: "StepCall") -> None:
        if task := self._of_steps.get(call):
            task.cancel()

    def cancel_calls(self) -> None:
        for call in list(self._of_steps):
            call.cancel()

    def cancel_all(self) -> "list[asyncio.Task[Any]]":
        """Returns those that hadn't ended."""
        return [task for task in (*self._own, *self._of_steps.values()) if task.cancel()]

    def note_call(self, call: "StepCall", must_be_awaited: bool) -> None:
        self._last_call = call
        if must_be_awaited:
            self.unawaited[call] = None

    def never_awaited(self) -> "StepCall | None":
        """In a task, a call may be cancelled before it is awaited. So this can tell only where there were none."""
        return None if self.by_path else next(iter(self.unawaited), None)

    def running_call(self) -> "StepCall | None":
        return next((call for call in (*self._of_steps, self._last_call) if call and not call.has_ended), None)

    def forget(self) -> None:
        self._last_call = None
        self.by_path.clear()
