"""Failures by cause, lineages, and the dry runs that plans ask of workers."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from forkflow.model.checkpoint import Claim
from forkflow.model.info import WorkflowInfo
from forkflow.store.queries.fork import NewFork
from forkflow.store.query import Conditions, Store, query


class FailureRow(NamedTuple):
    workflow: str
    version: str
    cause: int | None
    status: str
    size: int
    first_seen: datetime
    last_seen: datetime
    first_id: str
    error: str | None
    failed_step: str | None
    sample_ids: list[str]


class DryRunRequest(NamedTuple):
    key: int
    forks: str


@query
async def failures(store: Store, *, where: Conditions) -> list[FailureRow]: ...


@query
async def lineage(store: Store, *, id: str, fold: int | None) -> list[WorkflowInfo]: ...


@query
async def may_ask_for_dry_runs(store: Store) -> bool: ...


@query
async def ask_for_dry_run(store: Store, *, workflow: str, version: str, forks: str) -> int: ...


@query
async def take_dry_run(store: Store, *, workflows: Sequence[str], version: str) -> DryRunRequest | None: ...


@query
async def would_be_claims(store: Store, *, forks: Sequence[NewFork], trust: bool, only_light: bool) -> list[Claim]: ...


@query
async def answer_dry_run(store: Store, *, key: int, answer: str) -> None: ...


@query
async def dry_run_answer(store: Store, *, key: int) -> str | None: ...


@query
async def forget_dry_runs(store: Store, *, key: int) -> None: ...
