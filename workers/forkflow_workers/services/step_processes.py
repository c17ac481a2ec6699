"""The worker's side of `process=True`: a pool of processes, each of which runs one attempt at a time."""

import multiprocessing
import os
import pickle
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from threading import Lock
from time import monotonic
from typing import Any, cast

from forkflow.errors import DefinitionError, ForkflowError, UnstorableValue
from forkflow.model.step import Step
from forkflow.replay.attempts import ResultLost, RunStep
from forkflow.replay.current import current
from forkflow.replay.execution import Execution
from forkflow.replay.step_call import StepCall
from forkflow.replay.threads import Threads
from forkflow.values.exceptions import load_exception
from forkflow_workers.processes import logs
from forkflow_workers.processes.step_host import ImportPath, ProcessAttempt, Raised, Reply, serve
from forkflow_workers.services.permits import Permits

_LOOK_SECONDS = 0.2


class StepProcess:
    """A thread talks to it, so the event loop never waits for a pipe."""

    def __init__(self) -> None:
        self.loaded: set[ImportPath] = set()
        self.is_reusable = False  # only between one whole reply and the next request
        self._process: BaseProcess | None = None
        self._trouble: Exception | None = None
        self._is_killed = False
        self._lock = Lock()

    @property
    def is_alive(self) -> bool:
        with self._lock:
            return self._process is not None and self._process.is_alive()

    def load(self, step: Step[..., Any]) -> None:
        """Start it if need be, and have it import the step. A failure is kept for the attempt to raise."""
        try:
            with self._lock:
                if self._process is None and not self._is_killed:
                    self._start()
            if isinstance(reply := pickle.loads(self._ask(pickle.dumps(ImportPath.of(step)))), Raised):
                raise load_exception(reply.error)
            self.loaded.add(ImportPath.of(step))
        except Exception as error:
            self.is_reusable = False
            self._trouble = DefinitionError(
                f"A new process couldn't import step {step.name!r}: {error} Its module must be importable, "
                'and a script must start its worker under `if __name__ == "__main__":`.'
            )

    def relay(self, call: StepCall, step: Step[..., Any], work: "partial[Any]") -> Callable[[], Any]:
        """What a thread calls to have the attempt made here."""
        self.is_reusable = False
        fields = {name: value for name, value in vars(current()).items() if not name.startswith("_")}
        fields |= {"idempotency_key": call.idempotency_key(), "attributes": dict(current().attributes)}
        attempt = ProcessAttempt(ImportPath.of(step), work.args, work.keywords, fields, step.not_applied)
        return partial(self._attempt, call, attempt)

    def kill(self) -> None:
        """With all that it has started."""
        with self._lock:
            self._is_killed = True
            if self._process and self._process.pid:
                with suppress(ProcessLookupError, PermissionError):  # it has no group yet, or no longer
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.kill()

    def _start(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("spawn").Process(
            target=serve, args=(theirs, logs.chosen), name="forkflow step"
        )
        with theirs:
            process.start()
        self._process = process

    def _attempt(self, call: StepCall, attempt: ProcessAttempt) -> Any:
        name, may_have_acted = call.operation.name, False
        try:
            if self._trouble:
                raise self._trouble
            request = _pickled(name, attempt)
            may_have_acted = True
            reply = _unpickled(name, self._ask(request))
            if isinstance(reply, Raised):
                may_have_acted = reply.leaves_doubt
                raise load_exception(reply.error, "In the step's process:")
            if reply.trouble:
                raise _lost(name, reply.trouble)
            return reply.value
        except Exception as error:
            if not self._is_killed:  # otherwise the attempt has been judged already
                cast(RunStep, call.operation).judged = error, may_have_acted
            raise

    def _ask(self, request: bytes) -> bytes:
        self.is_reusable = False
        assert self._process is not None
        with suppress(EOFError, OSError):
            self._pipe.send_bytes(request)
            # What it has forked may hold the pipe open after its death.
            while not self._pipe.poll(_LOOK_SECONDS) and self.is_alive:
                pass
            if self._pipe.poll():
                reply, self.is_reusable = self._pipe.recv_bytes(), True
                return reply
        self._pipe.close()
        self._process.join(1)
        raise ForkflowError(f"The step's process died, with exit code {self._process.exitcode}.")


class StepProcesses:
    def __init__(self, size: int, threads: Threads) -> None:
        self._permits, self._threads = Permits(size, own=0), threads
        self._idle: list[StepProcess] = []
        self._all: set[StepProcess] = set()
        self._busy: dict[StepProcess, Step[..., Any]] = {}

    async def take(self, execution: Execution, step: Step[..., Any]) -> StepProcess:
        """One that is ready to run the step at once."""
        if not self._permits.take(execution):
            with execution.host.in_line(execution):
                await self._permits.wait(execution)
        while self._idle and not self._idle[-1].is_alive:
            self._discard(self._idle.pop())
        self._all.add(process := self._idle.pop() if self._idle else StepProcess())
        self._busy[process] = step
        try:
            if ImportPath.of(step) not in process.loaded:
                process.is_reusable = False
                await self._threads.start(partial(process.load, step)).ended
        except BaseException:
            del self._busy[process]
            self._discard(process)
            self._permits.give_back(execution)
            raise
        return process

    def give_back(self, execution: Execution, process: StepProcess) -> None:
        """One that is still in its attempt is killed."""
        del self._busy[process]
        (self._idle.append if process.is_reusable else self._discard)(process)
        self._permits.give_back(execution)

    def problems(self, patience: float) -> Iterator[str]:
        """Any thread may ask. An attempt that has a timeout will free its process, however long it takes."""
        busy = self._busy.copy()
        will_end = any(step.timeout and ImportPath.of(step) in process.loaded for process, step in busy.items())
        if monotonic() - self._permits.stuck_since > patience and not will_end:
            for name, count in Counter(step.name for step in busy.values()).most_common(1):
                yield (
                    f"No process is free: step {name!r} holds {count:,}, and none has ended for {patience:g} seconds. "
                    "Give the step a timeout, or raise step_processes."
                )

    def close(self) -> None:
        for process in list(self._all):
            self._discard(process)

    def _discard(self, process: StepProcess) -> None:
        process.kill()
        self._all.discard(process)


def _pickled(name: str, attempt: ProcessAttempt) -> bytes:
    try:
        return pickle.dumps(attempt)
    except Exception as error:
        raise DefinitionError(
            f"The arguments of step {name!r} can't be sent to its process: {error}. Pass only data, and make "
            "clients and connections inside the step."
        ) from None


def _unpickled(name: str, reply: bytes) -> Reply:
    try:
        return pickle.loads(reply)  # type: ignore[no-any-return]
    except Exception as error:
        raise _lost(name, str(error)) from None


def _lost(name: str, trouble: str) -> ResultLost:
    return ResultLost(UnstorableValue(f"The result of step {name!r} can't leave its process: {trouble}."))
