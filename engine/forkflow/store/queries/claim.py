"""Claiming workflows, and loading the large ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forkflow.model.checkpoint import Claim
from forkflow.store.query import Store, query


class Abilities(NamedTuple):
    """What a worker can run."""

    version: str
    workflows: list[str]
    steps: list[str]
    queues: list[str] | None  # None for all
    verifies: Sequence[str] = ()  # the steps that have a verify function


class GatedClaims(NamedTuple):
    cursor: str | None  # the key that was served last
    retry_in: float | None
    claims: list[tuple[Any, ...]]  # each has the fields of Claim


class SuspectQueue(NamedTuple):
    queue: str
    blamed: int  # how many crashes its likeliest culprit has been blamed for


class Weight(NamedTuple):
    input_bytes: int
    checkpoints: int
    value_bytes: int


@query
async def claim(store: Store, *, worker: int, abilities: Abilities, limit: int, bulk_limit: int) -> list[Claim]: ...


@query
async def gated_queues(store: Store, *, abilities: Abilities, bulk_limit: int) -> list[str]: ...


@query
async def claim_gated(
    store: Store, *, worker: int, abilities: Abilities, queue: str, cursor: str, limit: int, bulk_limit: int
) -> GatedClaims: ...


@query
async def suspect_queues(store: Store, *, abilities: Abilities) -> list[SuspectQueue]: ...


@query
async def claim_suspect(store: Store, *, worker: int, abilities: Abilities, queue: str, limit: int) -> list[Claim]: ...


@query
async def weigh(store: Store, *, run: int) -> Weight | None: ...


@query
async def load_input(store: Store, *, run: int) -> str | None: ...


@query
async def load_history(store: Store, *, run: int) -> list[tuple[Any, ...]]: ...
