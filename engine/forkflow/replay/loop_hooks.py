"""Lets an execution see the tasks and timers that its workflow's code gives the event loop.

Steps, and everything else in the process, pass through unchanged.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from typing import Any, cast

from forkflow.log import logger
from forkflow.model.scope import scope
from forkflow.replay.asyncio_internals import override, self_check, tasks_behind
from forkflow.replay.task import WorkflowTask
from forkflow.replay.task_paths import OrderedTask, task_for
from forkflow.replay.timer import Timer

_users: Counter[asyncio.AbstractEventLoop] = Counter()
_removers: dict[asyncio.AbstractEventLoop, Callable[[], None]] = {}


@contextmanager
def loop_hooks() -> Iterator[None]:
    """Hook the running loop for as long as any worker on it needs that."""
    loop = asyncio.get_running_loop()
    if not _users[loop]:
        self_check(cast(Any, type(loop)))
        _removers[loop] = _install(loop)
    _users[loop] += 1
    try:
        yield
    finally:
        _users[loop] -= 1
        if not _users[loop]:
            del _users[loop]
            _removers.pop(loop)()


def _install(loop: Any) -> Callable[[], None]:
    original = {name: getattr(loop, name) for name in ("call_later", "call_at", "time", "call_exception_handler")}
    plain_time, previous_factory = loop.time, loop.get_task_factory()
    # An eager task would run before anyio has registered it.
    chained = None if previous_factory is getattr(asyncio, "eager_task_factory", None) else previous_factory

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

    def plain_task(coroutine: Any, **options: Any) -> Any:
        return chained(loop, coroutine, **options) if chained else asyncio.Task(coroutine, loop=loop, **options)

    def task_factory(_loop: Any, coroutine: Any, context: Context | None = None, **options: Any) -> Any:
        parent = scope.get()
        if type(parent) is not WorkflowTask:
            return plain_task(coroutine, **options, **({} if context is None else {"context": context}))
        identity = task_for(coroutine, parent, sys._getframe(1))
        context = copy_context() if context is None else context.copy()
        context.run(scope.set, identity)
        if chained:
            task = context.run(plain_task, coroutine, **options)
        else:
            task = context.run(OrderedTask, coroutine, identity, loop=loop, **options)
        parent.execution.tasks.adopt(task, identity, is_new=identity is not parent)
        return task

    def call_exception_handler(report: dict[str, Any]) -> None:
        """asyncio would log the message of an error that a workflow never awaited."""
        if any(isinstance(task, OrderedTask) for task in tasks_behind(report.get("future"))):
            error = type(report.get("exception")).__name__
            logger().warning("A task of a workflow failed, and nothing awaited it", error=error)
        else:
            original["call_exception_handler"](report)

    restore = override(
        loop,
        time=time,
        call_later=timer_hook("call_later"),
        call_at=timer_hook("call_at"),
        call_exception_handler=call_exception_handler,
    )
    loop.set_task_factory(task_factory)

    def remove() -> None:
        restore()
        if loop.get_task_factory() is task_factory:
            loop.set_task_factory(previous_factory)

    return remove
