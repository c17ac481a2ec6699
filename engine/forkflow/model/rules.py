"""What an operator asks of a fork, and the reasons for refusing one."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeAlias

import orjson

from forkflow.limits import check_name
from forkflow.model.checkpoint import CallId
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
    EFFECT_KEPT = "effect_kept"
    HANDLED = "handled"
    PARENT_REFUSED = "parent_refused"
    CLEANUP_UNFINISHED = "cleanup_unfinished"


@dataclass(frozen=True)
class Rules:
    """Two requests with equal rules and overrides ask for the same fork."""

    from_step: str | int | None = None
    every_call: bool = False
    rerun: list[str] = field(default_factory=list)
    discard: list[str] = field(default_factory=list)
    trust_checkpoints: bool = False
    branch: bool = False
    undone: list[str | int] = field(default_factory=list)
    allow_new: list[str] = field(default_factory=list)


def dump_repeats(repeats: dict[CallId, int]) -> str | None:
    """How often each call has been repeated on purpose. That is part of its idempotency key."""
    return orjson.dumps(sorted(repeats.items())).decode() if repeats else None


def load_repeats(stored: str | None) -> dict[CallId, int]:
    return {tuple(call): count for call, count in orjson.loads(stored)} if stored else {}


def step_name(step: object) -> str:
    return step.name if isinstance(step, Step | Workflow) else check_name("A step's name", step)
