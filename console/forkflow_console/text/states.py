"""The words for how a recovery, a step or a compared call stands."""

from collections.abc import Iterable

from forkflow import (
    ActionInfo,
    Change,
    FailedAttempt,
    Progress,
    RecoveryState,
    SkipReason,
    StepComparison,
    StepInfo,
    StepStatus,
    WorkflowInfo,
)

# Members that were skipped for these reasons need nobody's attention.
HARMLESS = {SkipReason.ALREADY_FORKED, SkipReason.NOT_FAILED, SkipReason.BRANCH, SkipReason.PURGED, SkipReason.HANDLED}

_OPEN = (StepStatus.WAITING, StepStatus.RETRYING, StepStatus.RUNNING)
_MEANINGS = {
    Change.REUSED: "The fork inherited this result.",
    Change.SUPPLIED: "Supplied, did not run.",
    Change.SAME: "It ran again, and ended alike.",
    Change.CHANGED: "It ran again, and ended otherwise.",
    Change.NEW: "Only the fork made this call.",
    Change.MISSING: "The fork hasn't made this call.",
}


def needs_attention(skipped: Iterable[str]) -> bool:
    return not HARMLESS.issuperset(skipped)


def recovery_state(progress: Progress) -> str:
    """FINISHED is kept for a recovery that left nothing to do."""
    if progress.is_at_hold:
        return "HELD"
    if progress.state != RecoveryState.FINISHED:
        return progress.state
    if progress.failed and not progress.succeeded:
        return "FAILED"
    return "INCOMPLETE" if progress.failed or progress.cancelled or needs_attention(progress.skipped) else "FINISHED"


def step_state(step: StepInfo, workflow: WorkflowInfo) -> str:
    """A call that was still open when its workflow ended has no checkpoint that says so."""
    return "INTERRUPTED" if workflow.finished_at and step.status in _OPEN else step.status


def attempts_of(step: StepInfo, attempts: list[FailedAttempt]) -> list[FailedAttempt]:
    call = step.name, step.branch, step.occurrence
    return [each for each in attempts if (each.name, each.branch, each.occurrence) == call]


def meaning(compared: StepComparison) -> str:
    if compared.change in (Change.SAME, Change.CHANGED, Change.NEW) and (step := compared.fork):
        if step.status in _OPEN:
            return "The fork's call hasn't ended."
        if step.kind in ("step", "transaction") and not step.attempts:
            return "The fork stopped before it ran."
    return _MEANINGS[compared.change]


def actor(action: ActionInfo) -> str:
    return action.by or "its own guard"
