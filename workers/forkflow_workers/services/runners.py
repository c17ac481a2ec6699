"""The threads and processes that run steps, and the attempts that still run there although nobody waits for them."""

import asyncio
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from time import monotonic
from typing import Any

from forkflow.log import logger
from forkflow.model.checkpoint import WAITING, Outcome
from forkflow.model.step import Step
from forkflow.replay.django_threads import is_django_in_use, like_a_request
from forkflow.replay.step_call import StepCall
from forkflow.replay.threads import Job, KeptThreads, Threads
from forkflow_workers.services.held_up import HeldUp
from forkflow_workers.services.permits import Permits
from forkflow_workers.services.step_processes import StepProcess, StepProcesses

MOST_ABANDONED = 1000  # threads of one step
_COME_BACK_SECONDS = 5.0
_WARN_SECONDS = 30.0
# Processes are few and meant for long work, so all are often busy. A false alarm could get that work killed.
_PROCESS_PATIENCE = 20  # times that for threads


class Runners:
    """An abandoned thread holds no permit, and a workflow that waits for one holds no slot. So others go on."""

    def __init__(self, threads: int, processes: int, held_up: HeldUp) -> None:
        self._threads, self._effect_threads = Threads(), KeptThreads()
        self._promised: set[StepCall] = set()  # effects that have a thread, and haven't started in it
        self._permits = Permits(threads, own=1)
        self._processes = StepProcesses(processes, self._threads)
        self._held_up = held_up
        self._reserved: dict[StepCall, StepProcess | None] = {}  # None for a thread
        self._abandoned: dict[Hashable, asyncio.Future[None]] = {}
        self._abandoned_by_step: Counter[str] = Counter()

    @property
    def abandoned(self) -> int:
        return len(self._abandoned)

    async def reserve(self, call: StepCall, step: Step[..., Any]) -> None:
        if call in self._reserved:
            return
        execution = call.execution
        if self._abandoned and not call.is_verifying:
            await self.outlast(call)
            if self._abandoned_by_step[step.name] >= MOST_ABANDONED:
                execution.timers.save()
                execution.give_back(Outcome(WAITING, wake_at=execution.host.clock.latest() + _COME_BACK_SECONDS))
                await execution.wait_until_cancelled()
        if step.runs_in_process and not call.is_verifying:
            self._reserved[call] = await self._processes.take(execution, step)
        else:
            if not self._permits.take(execution):
                await self._permits.wait(execution)
            self._reserved[call] = None
        if step.once and not call.is_verifying:
            try:
                await self._effect_threads.reserve()
            except BaseException:
                self.release(call)
                raise
            self._promised.add(call)

    def release(self, call: StepCall) -> None:
        if call in self._promised:
            self._promised.remove(call)
            self._effect_threads.give_back()
        if call in self._reserved:
            if process := self._reserved.pop(call):
                self._processes.give_back(call.execution, process)
            else:
                self._permits.give_back(call.execution)

    def start(self, call: StepCall, step: Step[..., Any], work: "partial[Any]") -> Job:
        if process := self._reserved[call]:
            job = process.relay(call, step, work)
        else:
            job = partial(like_a_request, work) if is_django_in_use() else work
        if call not in self._promised:
            return self._threads.start(job)
        self._promised.remove(call)
        return self._effect_threads.start(job)

    def abandon(self, call: StepCall, job: Job) -> None:
        name, key = call.operation.name, job if call.is_verifying else _key(call)

        def forget(_: object) -> None:
            del self._abandoned[key]
            self._abandoned_by_step[name] -= 1

        self._abandoned[key] = ended = job.abandon()
        self._abandoned_by_step[name] += 1
        ended.add_done_callback(forget)

    async def outlast(self, call: StepCall, patience: float | None = None) -> bool:
        if (ended := self._abandoned.get(_key(call))) is None:
            return True
        with self._held_up.waiting(call.execution):
            await asyncio.wait([ended], timeout=patience or _WARN_SECONDS)
            if not ended.done() and patience is None:
                message = "A step waits for the thread of its last attempt, which hasn't ended"
                logger().warning(message, workflow_id=call.execution.claim.id, step=call.operation.name)
                await asyncio.wait([ended])
        return ended.done()

    def problems(self, patience: float) -> Iterator[str]:
        """Any thread may ask."""
        if refusal := self._threads.refusal or self._effect_threads.refusal:
            yield f"No thread is free, and the system won't start another: {refusal}."
        if monotonic() - self._permits.stuck_since > patience:
            busy = Counter(call.operation.name for call, process in self._reserved.copy().items() if not process)
            for name, count in busy.most_common(1):
                yield f"No thread is free: {count:,} are in step {name!r}, and none has ended for {patience:g} seconds."
        yield from self._processes.problems(_PROCESS_PATIENCE * patience)
        for name, count in dict.copy(self._abandoned_by_step).items():
            if count >= MOST_ABANDONED:
                yield (
                    f"No thread is free for step {name!r}: {count:,} still run after a timeout or a cancellation. "
                    "Restart the worker, and give what the step calls a timeout of its own."
                )

    def close(self) -> None:
        self._processes.close()
        self._threads.close()
        self._effect_threads.close()


def _key(call: StepCall) -> Hashable:
    """The same for a later claim of the workflow."""
    claim = call.execution.claim
    return claim.run, claim.history_from, call.id
