"""Replays checkpoints through a workflow's code, executing no step and recording nothing."""

import asyncio
from collections.abc import Container
from math import inf
from time import monotonic
from typing import Any, NamedTuple, NoReturn, cast

import orjson

from forkflow.definitions.app import App
from forkflow.replay.checkpoint import ERROR, SUCCESS, Checkpoint, Claim, describe
from forkflow.replay.execution import Execution
from forkflow.replay.host import Clock, Host
from forkflow.replay.step_call import StepCall

_PATIENCE_SECONDS = 10.0


class Misfit(NamedTuple):
    step: str | None
    error: str
    message: str


class _NoHost:
    def __init__(self, app: App) -> None:
        self.version = app.version
        self.workflows: Container[str] = app.workflows
        self.clock = Clock(monotonic)
        self.lingering: set[Execution] = set()

    def record(self, execution: Execution, checkpoint: Checkpoint) -> "asyncio.Future[None]":
        return asyncio.get_running_loop().create_future()


class Rehearsal(Execution):
    """Each call that has no result waits for good."""

    async def perform(self, call: StepCall) -> NoReturn:
        self.waiting += 1
        self.may_be_idle()
        await self.stay()


async def rehearse(app: App, claim: Claim) -> Misfit | None:
    """What doesn't fit, if anything. Needs the loop hooks."""
    rehearsal = Rehearsal(app.workflows[claim.workflow], claim, cast(Host, _NoHost(app)))
    running = asyncio.create_task(rehearsal.run())
    try:
        give_up_at = monotonic() + _PATIENCE_SECONDS
        while not running.done() and not await _is_at_the_cut(rehearsal, running):
            if monotonic() > give_up_at:
                return Misfit(None, "Timeout", "Replay didn't reach the cut. Does the workflow's own code do I/O?")
        was_alone = not rehearsal.rivals or running.done()
    finally:
        rehearsal.interrupt()
        outcome = await running
    if outcome.status == ERROR:
        error: Any = orjson.loads(outcome.error or "")
        return Misfit(outcome.failed_step, error["type"], error["message"])
    for row in rehearsal.history.unasked():
        # Beside a step that would run, a branch may just not have got there yet. So may a survivor's call.
        is_later = not was_alone or row.position in rehearsal.history.heritage.survivors
        is_gone = row.kind in (None, "transaction") and row.name not in app.steps
        if row.status == SUCCESS and (is_gone or not is_later):
            why = "this version has no such step" if is_gone else "this version doesn't ask for it before the cut"
            return Misfit(row.name, "UnusedCheckpoint", f"The result of {describe(row.call)} may go unused: {why}.")
    return None


async def _is_at_the_cut(rehearsal: Rehearsal, running: "asyncio.Task[Any]") -> bool:
    await asyncio.sleep(0.001)
    all_blocked = asyncio.get_running_loop().create_future()
    rehearsal.turns.offer(inf, lambda: all_blocked.set_result(rehearsal.performing == rehearsal.waiting))
    await asyncio.wait([all_blocked, running], return_when=asyncio.FIRST_COMPLETED)
    is_waiting = bool(rehearsal.waiting or rehearsal.timers)
    return all_blocked.done() and bool(all_blocked.result()) and is_waiting
