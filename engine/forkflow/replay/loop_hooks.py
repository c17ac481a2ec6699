"""Lets an execution see the tasks and timers that its workflow's code gives the event loop.

Steps, and everything else in the process, pass through unchanged. The application's task factory, whenever it is set,
makes neither a workflow's tasks nor the worker's: one that wraps coroutines or starts them eagerly changes their order.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from typing import Any, cast

from forkflow.log import logger
from forkflow.model.scope import scope
from forkflow.replay.asyncio_internals import override, self_check, tasks_behind
from forkflow.replay.task import WorkflowTask
from forkflow.replay.task_paths import OrderedTask, task_for
from forkflow.replay.timer import Timer

_users: Counter[asyncio.AbstractEventLoop] = Counter()
_removers: dict[asyncio.AbstractEventLoop, Callable[[], None]] = {}
_is_in_worker = ContextVar("forkflow_is_in_worker", default=False)


@contextmanager
def loop_hooks() -> Iterator[None]:
    """Hook the running loop for as long as any worker on it needs that."""
    loop = asyncio.get_running_loop()
    if not _users[loop]:
        self_check(cast(Any, type(loop)))
        _removers[loop] = _install(loop)
    _users[loop] += 1
    outside = _is_in_worker.set(True)
    try:
        yield
    finally:
        _is_in_worker.reset(outside)
        _users[loop] -= 1
        if not _users[loop]:
            del _users[loop]
            _removers.pop(loop)()


def _install(loop: Any) -> Callable[[], None]:
    original = {name: getattr(loop, name) for name in ("call_later", "call_at", "call_exception_handler")}
    plain_time, plain_create_task, plain_get_task_factory = loop.time, loop.create_task, loop.get_task_factory

    def time() -> float:
        running = scope.get()
        return running.execution.loop_time.read(plain_time) if type(running) is WorkflowTask else float(plain_time())

    def timer_hook(name: str) -> Callable[..., Any]:
        def schedule(moment: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
            running = scope.get()
            if type(running) is not WorkflowTask:
                return original[name](moment, callback, *args, context=context)
            when = time() + moment if name == "call_later" else moment
            return Timer(running, when, callback, args, context or copy_context())

        return schedule

    def create_task(coro: Any, *, context: Context | None = None, **options: Any) -> Any:
        parent = scope.get()
        if type(parent) is not WorkflowTask:
            if parent is None and _is_in_worker.get():
                return asyncio.Task(coro, loop=loop, context=context, **options)
            return plain_create_task(coro, context=context, **options)
        identity = task_for(coro, parent, sys._getframe(1))
        context = copy_context() if context is None else context.copy()
        context.run(scope.set, identity)
        # Not eagerly, even if asked: it would run before its execution knows of it.
        task = OrderedTask(coro, identity, loop=loop, context=context, name=options.get("name"))
        parent.execution.tasks.adopt(task, identity, is_new=identity is not parent)
        return task

    def get_task_factory() -> Any:
        """Where anyio finds an eager factory, it makes its tasks without asking the loop."""
        return None if type(scope.get()) is WorkflowTask else plain_get_task_factory()

    def call_exception_handler(report: dict[str, Any]) -> None:
        """asyncio would log the message of an error that a workflow never awaited."""
        if any(isinstance(task, OrderedTask) for task in tasks_behind(report.get("future"))):
            error = type(report.get("exception")).__name__
            logger().warning("A task of a workflow failed, and nothing awaited it", error=error)
        else:
            original["call_exception_handler"](report)

    return override(
        loop,
        time=time,
        call_later=timer_hook("call_later"),
        call_at=timer_hook("call_at"),
        create_task=create_task,
        get_task_factory=get_task_factory,
        call_exception_handler=call_exception_handler,
    )
