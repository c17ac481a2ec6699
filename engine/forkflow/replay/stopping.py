"""Raises CancelledError in a workflow that is cancelled or has timed out, at the same point on every replay.

From the request on, no call begins. Effects under way finish and the workflow gets their results, so its clean-up
knows all that it has to undo. Then a marker is recorded, and the workflow's first task is cancelled in its turn.
"""

import asyncio
from math import inf
from typing import TYPE_CHECKING

from forkflow.errors import ForkflowError, WorkflowCancelled, WorkflowTimeout
from forkflow.model.checkpoint import CANCELLED, CONTINUED, ERROR, NOTE, STOP, SUCCESS, TIMED_OUT, Checkpoint
from forkflow.replay.blame import Ending

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution


class Stopping:
    def __init__(self, execution: "Execution", reason: str) -> None:
        self._execution, self.reason = execution, reason
        self.raised_at = 0  # the marker's seq, once the workflow has been cancelled
        self.has_failed = False  # to clean up; known once it has ended
        self._step: str | None = None  # that it interrupted
        self._may_clean_up = asyncio.Event()
        self._is_due = False
        execution.work.task_began()  # it races with the workflow's calls as another task would

    def begin(self, marker: Checkpoint | None) -> None:
        """Call this once the history is loaded."""
        execution = self._execution
        if marker:
            execution.turns.offer(marker.seq, lambda: self._raise(marker))
            execution.turns.offer(marker.seq, self._may_clean_up.set)
        else:
            execution.work.wait_for(execution.host.children.stop(execution.claim, self.reason))
            execution.work.on_change += (self._consider,)

    async def hold_back(self) -> None:
        """Return when calls may begin again. By then most that waited here have been cancelled."""
        if not self._may_clean_up.is_set():
            with self._execution.work.holding_back():
                await self._may_clean_up.wait()

    def ending(self, own: Ending) -> Ending:
        """A cancelled workflow never ends as ERROR, where a recovery would carry it on."""
        if own.status in (SUCCESS, CONTINUED) and not self.raised_at:  # it had finished before it could be told
            return own
        if own.verdict is not None:  # the engine halted it, and that error has the remedies
            self.has_failed = True
            return (
                own if self.reason == TIMED_OUT or not self._execution.host.worker else own._replace(status=CANCELLED)
            )
        is_passed_on = isinstance(own.error, asyncio.CancelledError | WorkflowCancelled)
        failure, step = None if is_passed_on else own.error, self._step
        if failure and self.raised_at:
            self.has_failed = True
            first = self._execution.blame.verdict(failure, 0)[1]
            step = first.name if first and first.status == ERROR else step
        return Ending(ERROR if self.reason == TIMED_OUT else CANCELLED, error=self._error(failure), step=step)

    def _error(self, failure: BaseException | None) -> ForkflowError:
        id = self._execution.claim.id
        also = f" Its clean-up failed with {type(failure).__name__}." if self.has_failed else ""
        advice = "finish that" if self.has_failed else "carry on from where it stopped"
        error = (
            WorkflowTimeout(f"Workflow {id!r} ran past its timeout.{also} A fork gets a new deadline.")
            if self.reason == TIMED_OUT
            else WorkflowCancelled(f"Workflow {id!r} was cancelled.{also} Fork it to {advice}.")
        )
        error.__cause__ = failure
        return error

    def _consider(self) -> None:
        if not (self._is_due or self.raised_at):
            self._is_due = True
            self._execution.turns.offer(inf, self._raise_if_settled)

    def _raise_if_settled(self) -> None:
        """The workflow must have seen every checkpoint before the marker, as it will on replay."""
        execution, self._is_due = self._execution, False
        attempts = [call for call in execution.calls_under_way() if call.is_attempting]
        if any(call.operation.once or call.operation.kind for call in attempts) or not execution.is_open:
            return
        if execution.work.count_in_flight > len(attempts) or execution.timers.is_firing:
            return
        marker = Checkpoint(execution.history.take_seq(), *STOP, NOTE, False, 0, None, None, value=self.reason)
        if running := execution.tasks.running_call():
            marker = marker._replace(topic=running.operation.name)
        execution.record(marker).add_done_callback(lambda _: self._may_clean_up.set())
        self._raise(marker)

    def _raise(self, marker: Checkpoint) -> None:
        execution = self._execution
        self.raised_at, self._step = marker.seq, marker.topic
        execution.turns.saw(marker.seq)
        execution.cancel_body()
