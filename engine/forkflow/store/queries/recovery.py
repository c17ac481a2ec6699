"""Creating recoveries, and carrying them on."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from forkflow.model.progress import Progress, RecoveryState
from forkflow.store.query import Conditions, Store, query


class RecoveryLane(NamedTuple):
    workflow: str
    version: str
    is_needed: bool  # some of its members could be forked


class RecoveryDetails(NamedTuple):
    key: int
    id: str
    forked_by: str
    created_at: datetime
    reason: str | None
    filter: str
    options: str
    versions: str
    controls: str


class RecoveryStanding(NamedTuple):
    controls: str
    is_cancelled: bool
    paused_by_hand: bool
    is_failing: bool
    rationed: int
    failed_before: int
    succeeded_before: int
    is_releasing: bool
    is_stopped: bool
    is_in_canary: bool
    is_canary_late: bool | None
    seconds_overdue: float


class Chunk(NamedTuple):
    number: int
    members: list[int]


class Counts(NamedTuple):
    state: str
    selected: int
    forked: int
    skipped: list[tuple[str, int]]
    succeeded: int
    failed: int
    cancelled: int
    live: int
    reason: str | None
    held: int
    is_at_hold: bool
    revision: int


class WaitingMembers(NamedTuple):
    recovery: str
    members: list[int]


@query
async def select_members(
    store: Store, *, where: Conditions, request: int, chunk_size: int, statuses: Sequence[str] | None
) -> list[RecoveryLane]: ...


@query
async def preview_members(store: Store, *, where: Conditions, statuses: Sequence[str] | None) -> list[RecoveryLane]: ...


@query
async def members_among(store: Store, *, where: Conditions, named: Sequence[str]) -> list[str]: ...


@query
async def create_recovery(
    store: Store, *, request: int, versions: str, controls: str, canary_timeout: float | None, hold_before: str | None
) -> None: ...


@query
async def find_recovery(store: Store, *, id: str) -> RecoveryDetails | None: ...


@query
async def recoveries(store: Store, *, before: int, page: int, id_prefix: str) -> list[RecoveryDetails]: ...


@query
async def active_recoveries(store: Store) -> list[int]: ...


@query
async def recovery(store: Store, *, request: int) -> RecoveryStanding: ...


@query
async def share_recovery(store: Store, *, request: int) -> RecoveryStanding: ...


@query
async def lock_recovery(store: Store, *, request: int) -> RecoveryStanding: ...


@query
async def take_check(store: Store, *, request: int) -> RecoveryStanding | None: ...


@query
async def end_check(store: Store, *, request: int, is_active: bool, is_in_canary: bool, seconds: float) -> None: ...


@query
async def has_live_traffic(store: Store) -> bool: ...


@query
async def note_forks(store: Store, *, request: int, count: int, seconds: float, burst: float) -> None: ...


@query
async def take_chunk(store: Store, *, request: int) -> Chunk | None: ...


@query
async def unforked_members(store: Store, *, request: int) -> list[int]: ...


@query
async def close_chunk(
    store: Store,
    *,
    request: int,
    number: int,
    forks: Sequence[int],
    descendants: Sequence[int],
    skipped: Sequence[int],
    reasons: Sequence[str],
    left: Sequence[int],
) -> None: ...


@query
async def settle_chunks(store: Store) -> None: ...


@query
async def unstarted_forks(store: Store, *, request: int, limit: int) -> int: ...


@query
async def has_open_chunk(store: Store, *, request: int) -> bool: ...


@query
async def is_at_rest(store: Store, *, request: int) -> bool: ...


@query
async def recovery_state(store: Store, *, request: int) -> str | None: ...


@query
async def counts(store: Store, *, request: int) -> Counts: ...


@query
async def pause_recovery(store: Store, *, request: int, reason: str, by_hand: bool, is_failing: bool) -> None: ...


@query
async def open_recovery(store: Store, *, request: int) -> str | None: ...


@query
async def waiting_members(store: Store, *, keys: Sequence[int], before: int) -> list[WaitingMembers]: ...


@query
async def steps_of_version(store: Store, *, workflow: str, version: str) -> list[str]: ...


@query
async def resume_recovery(
    store: Store,
    *,
    request: int,
    release: bool,
    afresh: bool,
    failed: int,
    succeeded: int,
    canary_timeout: float | None,
) -> None: ...


@query
async def release_held(store: Store, *, request: int, limit: int) -> int: ...


@query
async def has_held(store: Store, *, request: int) -> bool: ...


@query
async def live_steps(store: Store) -> list[str]: ...


@query
async def cancel_recovery(store: Store, *, request: int, reason: str) -> list[int]: ...


@query
async def add_skipped(store: Store, *, request: int, skipped: Sequence[int]) -> int: ...


@query
async def members_of_recovery(store: Store, *, request: int, keys: Sequence[int]) -> list[int]: ...


async def progress(store: Store, *, request: int) -> Progress:
    found = await counts(store, request=request)
    fields: dict[str, Any] = found._asdict() | {"state": RecoveryState(found.state), "skipped": dict(found.skipped)}
    return Progress(**fields)
