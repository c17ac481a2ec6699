"""What an operator asks about single workflows and calls: which are in doubt, and what each is waiting for."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from forkflow.errors import no_workflow
from forkflow.model.filter import Filter
from forkflow.model.info import ErrorInfo
from forkflow.model.info_loading import plain_error, plain_value
from forkflow.model.status import StepStatus
from forkflow.store.queries import calls as queries
from forkflow.store.query import Store

_MOST_OPEN_CALLS = 20


@dataclass(frozen=True)
class Doubt:
    """An effect whose outcome is unknown. A fork with `results=` or `rerun=` settles it.

    Attributes:
        workflow_id: The workflow to fork.
        step: The step's name.
        position: Its place among that workflow's steps, or None if a later call has taken that place.
        idempotency_key: The key to look for at the provider.
        arguments: The step's arguments, by parameter.
        attempted_at: When it was attempted.
    """

    workflow_id: str
    step: str
    position: int | None
    idempotency_key: str
    arguments: Any
    attempted_at: datetime


@dataclass(frozen=True)
class FailedAttempt:
    """An attempt that another was to follow. Its step is the one with this `name`, `branch` and `occurrence`.

    Attributes:
        number: Which attempt it was, from 1.
        failed_at: When it failed.
        error: What it failed with.
    """

    name: str
    branch: str
    occurrence: int
    number: int
    failed_at: datetime
    error: ErrorInfo


@dataclass(frozen=True)
class Doing:
    """What a live workflow is busy with or waiting for. Each list holds the first few.

    Attributes:
        process: The `host:pid` of the worker that has it.
        running: Effects under way, and other steps once they have run for a few seconds.
        retrying: Steps between two attempts.
        waiting: The kind of each wait, and its topic or child.
        held_before: The step, once it has reached its recovery's hold.
        recovery: The recovery whose hold or pause it is under.
        is_cleaning_up: Whether it was cancelled or has timed out.
    """

    process: str | None
    running: list[str]
    retrying: list[str]
    waiting: list[tuple[str, str | None]]
    held_before: str | None
    recovery: str | None
    is_cleaning_up: bool


async def find_doubts(store: Store, within: Filter, limit: int | None) -> list[Doubt]:
    rows = await queries.doubts(store, where=replace(within, unrecovered=True).conditions(), limit=limit)
    return [Doubt(**row._asdict() | {"arguments": plain_value(row.arguments)}) for row in rows]


async def failed_attempts(store: Store, id: str, limit: int | None) -> list[FailedAttempt]:
    rows = await queries.failed_attempts(store, id=id, limit=limit)
    return [
        FailedAttempt(row.name, row.branch, row.occurrence, row.number, row.failed_at, plain_error(row.error))
        for row in reversed(rows)
    ]


async def find_doing(store: Store, id: str) -> Doing:
    if (found := await queries.whereabouts(store, id=id)) is None:
        raise no_workflow(id)
    calls = await queries.open_calls(store, id=id, limit=_MOST_OPEN_CALLS)
    running = dict.fromkeys([*(call.name for call in calls if call.status == StepStatus.RUNNING), *found.long_steps])
    return Doing(
        process=found.process,
        running=list(running),
        retrying=[call.name for call in calls if call.status == StepStatus.RETRYING and call.name not in running],
        waiting=[(call.kind, call.topic) for call in calls if call.status == StepStatus.WAITING],
        held_before=found.held_before,
        recovery=found.recovery,
        is_cleaning_up=found.is_cleaning_up,
    )
