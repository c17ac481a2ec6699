"""Replays checkpoints through a workflow's code, executing no step and recording nothing."""

import asyncio
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from contextvars import copy_context
from math import inf
from time import monotonic
from typing import Any, NamedTuple, NoReturn, cast

import orjson

from forkflow.model.app import App
from forkflow.model.checkpoint import ERROR, SUCCESS, WAITING, CallId, Checkpoint, Claim, Outcome
from forkflow.model.stops import ON_OTHER_CODE
from forkflow.model.workflow import Workflow
from forkflow.replay.execution import Execution
from forkflow.replay.host import Clock, Host
from forkflow.replay.ledger import ExecutionLedger
from forkflow.replay.life_cycle import Phase
from forkflow.replay.step_call import StepCall
from forkflow.values.exceptions import dump_remedies
from forkflow.values.salts import salt_for_dry_run

_PATIENCE_SECONDS = 10.0


class Misfit(NamedTuple):
    step: str | None
    error: str
    message: str
    remedies: Any = ()  # as they are stored

    @classmethod
    def of(cls, step: str | None, stored_error: str | None) -> "Misfit":
        error = orjson.loads(stored_error or "")
        return cls(step, error["type"], error["message"], error.get("remedies", ()))


STUCK = Misfit(None, "Timeout", "Replay didn't get through the checkpoints. Does the workflow's own code do I/O?")


class _AnyCall:
    def __contains__(self, call: object) -> bool:
        return True


class _NoLedger(ExecutionLedger):
    def update(self, updating: Coroutine[Any, Any, None]) -> None:
        updating.close()

    async def what_changed(self, call: StepCall, recorded: Checkpoint) -> tuple[list[str], str]:
        return [], ""


class _NoHost:
    worker = None

    def __init__(self, app: App) -> None:
        self.ledger = self
        self.loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[Outcome] = self.loop.create_future()
        self.version = app.version
        self.workflows: Mapping[str, Workflow[..., Any]] = app.workflows
        self.clock = Clock(monotonic)
        self.lingering: set[Execution] = set()

    def write(self, run: int, token: int, checkpoint: Checkpoint, change: object) -> "asyncio.Future[None]":
        return self.loop.create_future()

    async def earlier_calls(self, claim: Claim) -> _AnyCall:
        return _AnyCall()

    def is_over(self, execution: Execution) -> None:
        if not self.outcome.done():
            self.outcome.set_result(execution.conclude())


class DryRun(Execution):
    """Each call that has no result waits for good."""

    inline_statuses = (*Execution.inline_statuses, WAITING)

    def __init__(self, app: App, claim: Claim, salt: str | None) -> None:
        host = _NoHost(app)
        super().__init__(app.workflows[claim.workflow], claim, cast(Host, host))
        self._running, self.ledger = host.outcome, _NoLedger(self)
        self.salt = salt_for_dry_run(salt)
        self.unanswered: dict[StepCall, None] = {}
        self.stopped_before: CallId | None = None  # a call that the history knows nothing of

    async def perform(self, call: StepCall) -> NoReturn:
        if self.is_open and not (self.work.has_company or self.tasks.has_steps):
            # Nothing else can go on, so this is the cut. Ending here spares most histories two tasks and a turn.
            self.stopped_before = None if call.checkpoint else call.id
            self._enter(Phase.CLOSED)
            raise asyncio.CancelledError
        self.unanswered[call] = None
        self.work.wait_began()
        try:
            await self.wait_until_cancelled()
        finally:
            self.work.wait_ended()
            del self.unanswered[call]

    async def _play_on(self) -> Outcome | None:
        running = self._running
        try:
            give_up_at = monotonic() + _PATIENCE_SECONDS
            while not running.done() and not self.is_closed and not await self._is_at_the_cut(running):
                if monotonic() > give_up_at:
                    return None
                await asyncio.wait([running], timeout=0.001)
            new_calls = (call.id for call in self.unanswered if call.checkpoint is None)
            self.stopped_before = next(new_calls, self.stopped_before)
        finally:
            if self.is_closed and not self._unwinding and not running.done():  # in `perform`, and slow to unwind
                await self._unwind()
            self.interrupt()
            outcome = await running
        return outcome

    async def _is_at_the_cut(self, running: "asyncio.Future[Outcome]") -> bool:
        answer: asyncio.Future[bool] = self.host.loop.create_future()

        def tell(_: object = None) -> None:
            if not answer.done():
                answer.set_result(not running.done() and self.work.is_waiting)

        self.turns.offer(inf, tell)
        running.add_done_callback(tell)
        try:
            return await answer
        finally:
            running.remove_done_callback(tell)


async def play_all(dry_runs: Sequence[DryRun]) -> list[Outcome | None]:
    """Go as far as the checkpoints do. None for code that never comes to rest. Needs the loop hooks."""
    for dry_run in dry_runs:
        dry_run.start(copy_context())
    try:
        await asyncio.sleep(0)  # which is all that most need
    except asyncio.CancelledError:
        for dry_run in dry_runs:
            dry_run.interrupt()
        raise
    slow = [each for each in dry_runs if not each._running.done()]
    outcomes = dict(zip(slow, await asyncio.gather(*(each._play_on() for each in slow)), strict=True))
    return [outcomes[each] if each in outcomes else each._running.result() for each in dry_runs]


async def try_fork(app: App, claim: Claim, salt: str | None, effects_beyond_cut: Iterable[str]) -> Misfit | None:
    """What doesn't fit in a fork that hasn't run, if anything. Needs the loop hooks."""
    dry_run = DryRun(app, claim, salt)
    (outcome,) = await play_all([dry_run])
    if outcome is None:
        return STUCK
    if outcome.status == ERROR:
        return Misfit.of(outcome.failed_step, outcome.error)
    unasked = [row.name for row in dry_run.history.unasked() if row.status == SUCCESS and is_gone(app, row)]
    for name in [*unasked, *(name for name in effects_beyond_cut if name not in app.steps_by_any_name)]:
        message = f"The result of step {name!r} would go unused: this version has no such step. Was it renamed?"
        return Misfit(
            name,
            "UnusedCheckpoint",
            f"{message} Then declare its former name with formerly.",
            dump_remedies([ON_OTHER_CODE]),
        )
    return None


def is_gone(app: App, row: Checkpoint) -> bool:
    return row.kind in (None, "transaction") and row.name not in app.steps_by_any_name
