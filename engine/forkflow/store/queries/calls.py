"""Single calls as an operator checks them: those that are held, in doubt, under way or retried."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from forkflow.store.query import Conditions, Store, query


class HeldRow(NamedTuple):
    workflow_id: str
    source_id: str | None
    step: str
    arguments: str | None
    source_arguments: str | None
    has_happened: bool


class DoubtRow(NamedTuple):
    workflow_id: str
    step: str
    position: int | None
    idempotency_key: str
    arguments: str | None
    attempted_at: datetime


class AttemptRow(NamedTuple):
    name: str
    branch: str
    occurrence: int
    number: int
    failed_at: datetime
    error: str


class OpenCall(NamedTuple):
    name: str
    kind: str
    topic: str | None
    status: str


class Whereabouts(NamedTuple):
    is_cleaning_up: bool
    process: str | None
    long_steps: list[str]
    held_before: str | None
    recovery: str | None


class StoredResult(NamedTuple):
    id: str
    position: int
    name: str
    result: str | None


class StoredInput(NamedTuple):
    id: str
    input: str


@query
async def keys_under_hold(store: Store, *, request: int) -> list[int]: ...


@query
async def held_calls(store: Store, *, keys: Sequence[int]) -> list[HeldRow]: ...


@query
async def doubts(store: Store, *, where: Conditions, limit: int | None) -> list[DoubtRow]: ...


@query
async def failed_attempts(store: Store, *, id: str, limit: int | None) -> list[AttemptRow]: ...


@query
async def open_calls(store: Store, *, id: str, limit: int) -> list[OpenCall]: ...


@query
async def whereabouts(store: Store, *, id: str) -> Whereabouts | None: ...


@query
async def note_long_steps(store: Store, *, worker: int | None, steps: str | None) -> None: ...


@query
async def stored_results(store: Store, *, ids: Sequence[str], steps: Sequence[str]) -> list[StoredResult]: ...


@query
async def stored_inputs(store: Store, *, ids: Sequence[str]) -> list[StoredInput]: ...
