"""What an operator asks of a fork, and the reasons for refusing one."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeAlias

from forkflow.limits import check_name
from forkflow.model.step import Step
from forkflow.model.workflow import Workflow

StepName: TypeAlias = str | Step[..., Any] | Workflow[..., Any]

BY_POSITION = "\t"  # starts a key of results= that is a position and not a name


class SkipReason(StrEnum):
    ALREADY_FORKED = "already_forked"
    NOT_FAILED = "not_failed"
    LIVE = "live"
    BRANCH = "branch"
    WITHDRAWN = "withdrawn"
    IN_RECOVERY = "in_recovery"
    STEP_NOT_REACHED = "step_not_reached"
    OUTCOME_UNKNOWN = "outcome_unknown"
    COMPENSATED = "compensated"
    AMBIGUOUS_RESULT = "ambiguous_result"
    PURGED = "purged"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Rules:
    """Two requests with equal rules and overrides ask for the same fork."""

    from_step: str | int | None = None
    every_call: bool = False
    rerun: list[str] = field(default_factory=list)
    discard: list[str] = field(default_factory=list)
    trust_checkpoints: bool = False
    branch: bool = False


def step_name(step: object) -> str:
    return step.name if isinstance(step, Step | Workflow) else check_name("A step's name", step)
