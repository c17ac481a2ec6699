"""The program of a process that runs `process=True` steps for a worker."""

import asyncio
import importlib
import inspect
import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial, reduce
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias

from forkflow.errors import DefinitionError, not_in_a_workflow
from forkflow.model.call import START_IT, Call
from forkflow.model.direct import stand_in
from forkflow.model.doubt import leaves_doubt
from forkflow.model.scope import scope
from forkflow.model.step import Step
from forkflow.replay.django_threads import is_django_in_use, like_a_request
from forkflow.values.exceptions import dump_exception
from forkflow_workers.processes.forks import protect_from_forks
from forkflow_workers.processes.logs import configure_logs


class ImportPath(NamedTuple):
    """Where a step's function can be imported from."""

    module: str
    qualified_name: str

    @classmethod
    def of(cls, step: Step[..., Any]) -> Self:
        return cls(step.function.__module__, step.function.__qualname__)

    def find(self) -> Callable[..., Any]:
        found: Any = reduce(getattr, self.qualified_name.split("."), importlib.import_module(self.module))
        inner = inspect.unwrap(found, stop=lambda each: isinstance(each, Step))
        return inner.function if isinstance(inner, Step) else found


class ProcessAttempt(NamedTuple):
    address: ImportPath
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    current: dict[str, Any]
    not_applied: tuple[type[BaseException], ...]

    # As the scope of the step's own code

    def call_step(self, step: Step[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if step.once or step.injection.names:
            raise DefinitionError(
                f"{step.name!r} needs the worker, and was called inside {self.current['step']!r}, which runs in "
                "another process. Call it from the workflow."
            )
        return step.function(*args, **kwargs)

    def run_child(self, child: Call[Any]) -> NoReturn:
        raise not_in_a_workflow(f"Awaiting workflow {child.workflow!r}", START_IT, in_step=True)


class Returned(NamedTuple):
    value: Any = None
    trouble: str | None = None  # why the value can't be sent


class Raised(NamedTuple):
    error: str
    leaves_doubt: bool  # judged here, since tracebacks are part of the evidence


Reply: TypeAlias = Returned | Raised


def serve(pipe: Connection, log_options: dict[str, Any]) -> None:
    os.setsid()  # so that it can be killed with all that it starts, and Ctrl-C doesn't reach it
    # A process manager may signal everything at once. The worker ends this process when its grace period is over.
    signal.signal(signal.SIGTERM, lambda *_: None)
    protect_from_forks(everywhere=True)
    if log_options:
        configure_logs(**log_options)
    Thread(target=_die_with_the_worker, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(Context().run(_answer, pipe.recv_bytes()))


def _die_with_the_worker() -> None:
    if worker := multiprocessing.parent_process():
        while worker.is_alive() and os.getppid() == worker.pid:
            worker.join(0.5)
        os.killpg(0, signal.SIGKILL)


def _answer(request: bytes) -> bytes:
    reply: Reply
    try:
        asked: ImportPath | ProcessAttempt = pickle.loads(request)
        function = (asked if isinstance(asked, ImportPath) else asked.address).find()
    except BaseException as error:
        reply = Raised(dump_exception(error), leaves_doubt=False)
    else:
        reply = Returned() if isinstance(asked, ImportPath) else _attempt(function, asked)
    for stream in (sys.stdout, sys.stderr):  # this process ends by being killed
        with suppress(Exception):
            stream.flush()
    try:
        return pickle.dumps(reply)
    except Exception as error:
        return pickle.dumps(Returned(trouble=str(error)))


def _attempt(function: Callable[..., Any], attempt: ProcessAttempt) -> Reply:
    scope.set(attempt)
    stand_in.set(attempt.current)
    try:
        work = partial(function, *attempt.args, **attempt.kwargs)
        value = like_a_request(work) if is_django_in_use() else work()
        return Returned(asyncio.run(value) if inspect.iscoroutine(value) else value)
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and (error.__traceback__.tb_next or error.__traceback__)
        return Raised(dump_exception(error), leaves_doubt(error, attempt.not_applied))
