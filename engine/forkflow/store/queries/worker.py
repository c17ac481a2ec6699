"""A worker's writes, its lease, and taking over from one that is gone."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from forkflow.model.checkpoint import Checkpoint, Outcome
from forkflow.model.ledger import LedgerChange
from forkflow.store.queries.claim import Abilities
from forkflow.store.query import Store, query


class Held(NamedTuple):
    run: int
    token: int


class Holding(NamedTuple):
    run: int
    token: int
    stop_reason: str | None


class Unwritten(NamedTuple):
    """All of a claim's writes, or else one checkpoint whose change the ledger refused."""

    token: int | None
    is_busy: bool  # its run was locked. Otherwise the claim is lost.
    run: int | None
    seq: int | None


class Reaped(NamedTuple):
    id: str
    status: str


@query
async def write(
    store: Store,
    *,
    claims: Collection[Held],
    runs: Sequence[int],
    tokens: Sequence[int],
    checkpoints: Sequence[Checkpoint],
    ended_runs: Sequence[int],
    ended_tokens: Sequence[int],
    outcomes: Sequence[Outcome],
    is_repeat: bool,
) -> list[Unwritten]: ...


@query
async def write_with_effects(
    store: Store,
    *,
    claims: Collection[Held],
    runs: Sequence[int],
    tokens: Sequence[int],
    checkpoints: Sequence[Checkpoint],
    ended_runs: Sequence[int],
    ended_tokens: Sequence[int],
    outcomes: Sequence[Outcome],
    changes: Sequence[LedgerChange],
    is_repeat: bool,
) -> list[Unwritten]: ...


@query
async def write_first_try_in_transaction(
    store: Store,
    *,
    run: int,
    checkpoint: Checkpoint,
    change: LedgerChange,
    settings: str,
) -> bool | None: ...


@query
async def write_in_transaction(
    store: Store,
    *,
    run: int,
    checkpoint: Checkpoint,
    changes: Sequence[LedgerChange],
    settings: str,
) -> bool | None: ...


@query
async def has_checkpoint(store: Store, *, run: int, seq: int) -> bool: ...


@query
async def held_by(store: Store, *, worker: int | None) -> list[Holding]: ...


@query
async def note_live_traffic(store: Store, *, worker: int | None, seconds: float) -> None: ...


@query
async def register_worker(
    store: Store, *, abilities: Abilities, lease: float, process: str, schema_version: int
) -> int | None: ...


@query
async def renew_lease(store: Store, *, worker: int, lease: float, problems: Sequence[str]) -> int | None: ...


@query
async def blame(store: Store, *, run: int, token: int) -> None: ...


@query
async def unregister_worker(store: Store, *, worker: int | None) -> None: ...


@query
async def expire_workers(store: Store, *, worker: int | None, lease: float) -> None: ...


@query
async def reap(store: Store, *, error: str | None, cause: int | None) -> list[Reaped]: ...


@query
async def is_worker_live(store: Store, *, worker: int) -> bool: ...
