"""Compares a fork with its source, step by step."""

from dataclasses import dataclass
from enum import StrEnum

from forkflow.model.info import Folded, StepInfo
from forkflow.values.encryption import MASK


class Change(StrEnum):
    """How a step of a fork compares with its source's.

    Attributes:
        REUSED: The fork inherited its result.
        SUPPLIED: An operator gave its result, and it didn't run.
        SAME: It ran again, and ended alike.
        CHANGED: It ran again, and ended otherwise.
        NEW: The source didn't make this call.
        MISSING: The fork hasn't made this call, or not yet.
    """

    REUSED = "reused"
    SUPPLIED = "supplied"
    SAME = "same"
    CHANGED = "changed"
    NEW = "new"
    MISSING = "missing"


@dataclass(frozen=True)
class StepComparison:
    """One call of the step `name` in a `source` and in its `fork`, and the `change` between them.

    A side that didn't make the call is None.
    """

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
    if source and fork and fork.inherited and fork.finished_at == source.finished_at:
        return Change.REUSED
    if fork and fork.supplied:
        return Change.SUPPLIED
    if source is None or fork is None:
        return Change.MISSING if source else Change.NEW
    # repr tells 1 from True, and makes NaN equal itself.
    first, second = (
        (step.status, step.result if isinstance(step.result, Folded) else repr(step.result), str(step.error))
        for step in (source, fork)
    )
    are_masks_alike = MASK not in str(first[1]) or source.result == fork.result  # every mask has the same repr
    if first != second or not are_masks_alike:
        return Change.CHANGED
    return Change.REUSED if fork.inherited and fork.once else Change.SAME  # the ledger gave it its result
