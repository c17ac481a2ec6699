"""Watches a worker's event loop from another thread, and names the step that blocks it."""

import asyncio
import sys
import traceback
from threading import Event, get_ident
from time import monotonic
from typing import NamedTuple

from forkflow.model.checkpoint import Claim
from forkflow.replay.execution import Execution
from forkflow.replay.step_call import StepCall


class Blocker(NamedTuple):
    claim: Claim | None  # None if the code is no workflow's or step's own
    step: str | None
    location: str

    def __str__(self) -> str:
        if self.claim is None:
            return f"The event loop is blocked, at {self.location}."
        subject = f"Step {self.step!r} of workflow" if self.step else "Workflow"
        return f"{subject} {self.claim.id!r} is blocking the event loop, at {self.location}."


class Watchdog:
    def __init__(self) -> None:
        self.blocked_for = 0.0  # seconds, by one task
        self._loop, self._thread = asyncio.get_running_loop(), get_ident()
        self._has_answered = Event()
        self._has_answered.set()
        self._task: int | None = None
        self._looked_at = monotonic()

    def look(self, longest_gap: float) -> None:
        """A longer gap between looks counts as this one: the whole process may have been suspended."""
        now, task = monotonic(), id(asyncio.current_task(self._loop))
        if self._has_answered.is_set():
            self._has_answered.clear()
            self._loop.call_soon_threadsafe(self._has_answered.set)
            self.blocked_for = 0.0
        else:  # a loop that goes from task to task is slow, but not stuck
            self.blocked_for = self.blocked_for + min(now - self._looked_at, longest_gap) if task == self._task else 0.0
        self._looked_at, self._task = now, task

    def blocker(self) -> Blocker:
        frames = list(traceback.walk_stack(sys._current_frames()[self._thread]))
        location = f"{frames[0][0].f_code.co_filename}, line {frames[0][1]}"
        for frame, _ in frames:
            if frame.f_globals.get("__name__", "").startswith("forkflow.replay."):
                running = frame.f_locals.get("self")
                if isinstance(running, StepCall):
                    return Blocker(running.execution.claim, running.operation.name, location)
                if isinstance(running, Execution):
                    return Blocker(running.claim, None, location)
        return Blocker(None, None, location)
