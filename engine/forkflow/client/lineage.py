"""Compares a fork with its source, step by step."""

from dataclasses import dataclass
from enum import StrEnum

from forkflow.model.info import Folded, StepInfo
from forkflow.values.encryption import MASK


class Change(StrEnum):
    REUSED = "reused"
    SAME = "same"  # it ran again, and ended alike
    CHANGED = "changed"
    NEW = "new"
    MISSING = "missing"  # the fork hasn't made this call, or not yet


@dataclass(frozen=True)
class StepComparison:
    name: str
    change: Change
    source: StepInfo | None
    fork: StepInfo | None


def compare_steps(source: list[StepInfo], fork: list[StepInfo]) -> list[StepComparison]:
    """In the source's order, followed by the fork's new steps."""
    before, after = ({(step.branch, step.name, step.occurrence): step for step in steps} for steps in (source, fork))
    return [
        StepComparison(call[1], _change(before.get(call), after.get(call)), before.get(call), after.get(call))
        for call in before | after
    ]


def _change(source: StepInfo | None, fork: StepInfo | None) -> Change:
    if source is None or fork is None:
        return Change.MISSING if source else Change.NEW
    if fork.inherited and fork.finished_at == source.finished_at:
        return Change.REUSED
    # repr tells 1 from True, and makes NaN equal itself.
    first, second = (
        (step.status, step.result if isinstance(step.result, Folded) else repr(step.result), str(step.error))
        for step in (source, fork)
    )
    are_masks_alike = MASK not in str(first[1]) or source.result == fork.result  # every mask has the same repr
    return Change.SAME if first == second and are_masks_alike else Change.CHANGED
