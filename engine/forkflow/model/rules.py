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

BUILT_IN_STEPS = frozenset({"send", "receive", "sleep", "publish", "emit"})  # which every version has
BY_POSITION = "\t"  # starts a key of results= that is a position and not a name


class SkipReason(StrEnum):
    """Why a fork is refused, or a recovery skips a workflow. Each value is its name in lower case.

    Attributes:
        ALREADY_FORKED: Another fork has superseded it.
        NOT_FAILED: It doesn't have a status that the recovery forks.
        LIVE: It hasn't ended.
        BRANCH: It is an experiment, made with `branch=True`.
        WITHDRAWN: It is a fork that was cancelled before it started.
        IN_RECOVERY: It belongs to another recovery that is still open.
        STEP_NOT_REACHED: Its history has no such step.
        OUTCOME_UNKNOWN: One of its effects is in doubt.
        COMPENSATED: A step succeeded after the failure, and may have undone an effect.
        AMBIGUOUS_RESULT: Several calls fit one name in `results` or `undone`.
        PURGED: It has been deleted.
        CANCELLED: The recovery was cancelled before its turn.
        EFFECT_KEPT: The fork wouldn't run the step that was named, since its effect has happened.
        HANDLED: It is a child whose parent has dealt with its failure.
        PARENT_REFUSED: It is a child whose parent can't be forked.
        CLEANUP_UNFINISHED: It was cancelled, and its clean-up failed.
    """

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
    undone_all: list[str] = field(default_factory=list)
    rerun_doubts: list[str] = field(default_factory=list)

    @property
    def said_undone(self) -> list[str | int]:
        return [*self.undone, *self.undone_all]


def dump_repeats(repeats: dict[CallId, int]) -> str | None:
    """How often each call has been repeated on purpose. That is part of its idempotency key."""
    return orjson.dumps(sorted(repeats.items())).decode() if repeats else None


def load_repeats(stored: str | None) -> dict[CallId, int]:
    return {tuple(call): count for call, count in orjson.loads(stored)} if stored else {}


def step_name(step: object) -> str:
    return step.name if isinstance(step, Step | Workflow) else check_name("A step's name", step)
