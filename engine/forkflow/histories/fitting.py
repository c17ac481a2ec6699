"""Does one history fit this code?

It does if the code asks for every recorded call, in order and with the same arguments, loads every value, and fails
only as the history did. What the code does after the history's end is its own affair.
"""

from collections.abc import Sequence
from typing import Any

from forkflow.errors import ReplayMismatch, UnloadableValue, suggest
from forkflow.model.app import App
from forkflow.model.checkpoint import (
    ASIDES,
    ERROR,
    CallId,
    Checkpoint,
    Claim,
    Outcome,
    describe,
    first_seq,
)
from forkflow.model.recording import Recording
from forkflow.model.status import Status
from forkflow.replay.blame import Ending
from forkflow.replay.dry_run import STUCK, DryRun, Misfit, is_gone, play_all
from forkflow.replay.step_call import StepCall

# Errors that end a workflow wherever its code happens to be.
_STOPS = {"OutcomeUnknown", "WorkflowTimeout", "WorkflowCrashed", "LimitExceeded", "UnstorableValue", "DatabaseError"}
_BLANK_CLAIM = {"input_since": 0, "history_from": 0}


async def find_misfit(app: App, recording: Recording) -> Misfit | None:
    return (await find_misfits(app, [recording]))[0]


async def find_misfits(app: App, recordings: Sequence[Recording]) -> list[Misfit | None]:
    """What doesn't fit in each, if anything. Needs the loop hooks."""
    dry_runs = {each.id: _OrderedDryRun(app, each) for each in recordings if each.workflow in app.workflows}
    outcomes = dict(zip(dry_runs, await play_all(list(dry_runs.values())), strict=True))
    return [
        _misfit(app, each, dry_runs[each.id], outcomes[each.id]) if each.id in dry_runs else _unknown(app, each)
        for each in recordings
    ]


def _unknown(app: App, recording: Recording) -> Misfit:
    advice = suggest(recording.workflow, app.workflows)
    return Misfit(None, "UnknownWorkflow", f"This app has no workflow {recording.workflow!r}. {advice}")


def _misfit(app: App, recording: Recording, dry_run: "_OrderedDryRun", outcome: Outcome | None) -> Misfit | None:
    if outcome is None:
        return STUCK
    skipped = dry_run.first_skipped()
    if outcome.status == ERROR:
        failure = Misfit.of(outcome.failed_step, outcome.error)
        was_halted = isinstance(dry_run.ending, Ending) and dry_run.ending.verdict is not None
        if recording.status == Status.ERROR and failure[:2] == Misfit.of(recording.failed_step, recording.error)[:2]:
            if was_halted:  # by the engine, then as now, so neither run asked for the rest
                return None
        elif _is_stopping(dry_run) and _was_about_to_fail(recording, outcome):
            return None
        elif was_halted or skipped or not _was_about_to_fail(recording, outcome):
            return failure
    return _unused(app, skipped, dry_run.stopped_before) if skipped else _unloadable_result(app, recording)


class _OrderedDryRun(DryRun):
    """It goes as far as it can, and then says what was skipped. Unlike a worker, it also minds the order of calls."""

    is_strict = False

    def __init__(self, app: App, recording: Recording) -> None:
        super().__init__(app, _claim(recording), recording.salt)
        self._recording = recording
        self._rows = {row.seq: row for row in recording.checkpoints}
        self._own_from = first_seq(recording.generation)
        # Another version or input may have made a fork pass over what it inherited, and then so may this code.
        own = [row for row in recording.checkpoints if row.seq >= self._own_from and row.digest is not None]
        has_run = own or recording.status in (Status.SUCCESS, Status.ERROR)
        self._alike_from = first_seq(recording.alike_since) if has_run else 0
        self._surely_seen = {row.began_after for row in own}

    def plainly_fits(self, call: StepCall, recorded: Checkpoint) -> bool:
        return not self._comes_after(recorded) and super().plainly_fits(call, recorded)

    async def check_fit(self, call: StepCall, recorded: Checkpoint) -> None:
        if seen := self._comes_after(recorded):
            mismatch = ReplayMismatch(
                f"The workflow now calls {describe(recorded.call)} after {describe(seen.call)}, and they were "
                "recorded in the other order. Keep the order, or guard the change with forkflow.patched."
            )
            await self.strictness.stop(mismatch, recorded)
        await super().check_fit(call, recorded)

    def _comes_after(self, recorded: Checkpoint) -> Checkpoint | None:
        """The result that the workflow has seen too early."""
        seen = self._rows.get(self.turns.latest)
        # Sequence numbers tell the order of calls only within one run of a lineage.
        is_late = seen and recorded.seq < seen.seq and _generation(recorded) == _generation(seen)
        return seen if is_late and recorded.seq >= self._alike_from and self._was_asked_for(recorded) else None

    def first_skipped(self) -> Checkpoint | None:
        return next(filter(self._was_asked_for, self.history.unasked()), None)

    def _was_asked_for(self, row: Checkpoint) -> bool:
        """By the code that made this history, for certain?"""
        if row.status in ASIDES or row.digest is None or row.is_beyond_cut:
            return False
        if row.seq >= self._own_from or row.seq in self._surely_seen:
            return True
        # A fork's task may be held up behind a step that runs again.
        return row.seq >= self._alike_from and (not row.task or self._recording.status == Status.SUCCESS)


def _is_stopping(dry_run: _OrderedDryRun) -> bool:
    """It met a recorded error that no code can catch, and the history began nothing after that."""
    fatal = dry_run.ending.verdict.fatal if isinstance(dry_run.ending, Ending) and dry_run.ending.verdict else ()
    return bool(fatal) and all(row.began_after < min(fatal) for row in dry_run.history.unasked())


def _generation(row: Checkpoint) -> int:
    return row.seq >> 32


def _claim(recording: Recording) -> Claim:
    """With None for all that only a worker needs."""
    known: dict[str, Any] = _BLANK_CLAIM | vars(recording)
    return Claim._make(known.get(name) for name in Claim._fields)


def _was_about_to_fail(recording: Recording, outcome: Outcome) -> bool:
    """It was exported, cancelled or stopped by the engine between a step's failure and its own."""
    was_stopped = recording.status == Status.ERROR and Misfit.of(None, recording.error).error in _STOPS
    return (was_stopped or recording.status not in (Status.SUCCESS, Status.ERROR)) and outcome.failed_step is not None


def _unused(app: App, row: Checkpoint, instead: CallId | None) -> Misfit:
    if is_gone(app, row):
        why = "this app has no such step"
    elif instead:
        why = f"this code first calls {describe(instead)}, which isn't in the history"
    else:
        why = "this code doesn't reach it"
    advice = "Guard the change with forkflow.patched, or give the app a new version."
    return Misfit(row.name, "UnusedCheckpoint", f"The history has {describe(row.call)}, but {why}. {advice}")


def _unloadable_result(app: App, recording: Recording) -> Misfit | None:
    try:
        if recording.result is not None:
            app.workflows[recording.workflow].results.load(recording.result)
    except UnloadableValue as error:
        return Misfit(None, type(error).__name__, str(error))
    return None
