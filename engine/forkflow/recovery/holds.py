"""A recovery's hold: whether it can hold anything, and what is waiting at it."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any

from forkflow.errors import InvalidArgument, suggest
from forkflow.forks.cutting import Plan
from forkflow.forks.planning import plan_all
from forkflow.forks.request import Request
from forkflow.forks.trees import Plans
from forkflow.model.checkpoint import FINAL, SUCCESS
from forkflow.model.cut import last_checkpoints
from forkflow.model.info_loading import plain_value
from forkflow.model.rules import BUILT_IN_STEPS
from forkflow.store.queries import calls
from forkflow.store.queries.recovery import live_steps
from forkflow.store.query import Store

_AT_ONCE = 1000


@dataclass(frozen=True)
class HeldCall:
    """A call that is made as soon as the hold is released.

    Attributes:
        workflow_id: The fork that waits to make it.
        source_id: That fork's source, or None for a child that was spawned for the first time.
        step: The step's name.
        arguments: Its arguments by parameter, or None unless it is an effect.
        source_arguments: Those of the source's call, or None if the source never made it.
        has_happened: Whether the source's call took effect. The ledger then won't let this one repeat it.
    """

    workflow_id: str
    source_id: str | None
    step: str
    arguments: dict[str, Any] | None
    source_arguments: dict[str, Any] | None
    has_happened: bool


async def held_calls(store: Store, request: int) -> AsyncIterator[HeldCall]:
    keys = await calls.keys_under_hold(store, request=request)
    for start in range(0, len(keys), _AT_ONCE):
        for row in await calls.held_calls(store, keys=keys[start : start + _AT_ONCE]):
            now, before = plain_value(row.arguments), plain_value(row.source_arguments)
            yield HeldCall(row.workflow_id, row.source_id, row.step, now, before, row.has_happened)


async def check_name_of_hold(store: Store, step: str, *, is_version_live: bool) -> list[str]:
    """A mistyped name would hold nothing. Returns a warning if no worker is there to ask."""
    if step in (known := BUILT_IN_STEPS | set(await live_steps(store))):
        return []
    problem = f"No live worker has a step named {step!r} to hold before."
    if is_version_live:
        raise InvalidArgument(f"{problem} {suggest(step, known)}")
    return [problem]


async def check_reach_of_hold(store: Store, request: Request, step: str, chunks: Iterable[list[int]]) -> None:
    """Nor would a step that every fork has behind it. It plans the members until it finds one that can be held."""
    is_passed = False
    for members in chunks:
        if (passed := passed_steps(await plan_all(store, request, members))) is not None:
            if step not in passed:
                return
            is_passed = True
    if is_passed:
        raise InvalidArgument(
            f"Every fork reuses the result of {step!r}, so a hold before it would hold nothing. "
            "Hold before a later step, or start again from an earlier one."
        )


def passed_steps(plans: Plans) -> set[str] | None:
    """The steps that none of these forks will call again. None if there are no forks."""
    each = [_passed(plan) for plan in plans.own + plans.descendants + plans.replaced]
    return set.intersection(*each) if each else None


def _passed(plan: Plan) -> set[str]:
    calls = last_checkpoints(plan.source.rows).values()
    if any(row.occurrence for row in calls):  # a loop may come round again
        return set()
    again = {row.name for row in calls if row in plan.cut.dropped or row.status not in FINAL}
    return {row.name for row in calls if row.status == SUCCESS} - again | {row.name for row in plan.cut.supplied}
