"""Moving live workflows to another version under the same id."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.model.info import MisfitGroup
from forkflow.store.queries.claim import Abilities
from forkflow.store.query import Conditions, Store, query


class UpgradeLane(NamedTuple):
    queue: str
    workflow: str
    version: str


class Batch(NamedTuple):
    request: str
    workflow: str
    source: str  # the version that its members are on
    number: int
    members: list[int]


class Upgradable(NamedTuple):
    key: int
    id: str
    revision: int
    is_running: bool
    size: int
    hold_before: str | None


class Fit(NamedTuple):
    key: int
    revision: int
    step: str | None
    error: str | None  # None if it fits


class UpgradeProgress(NamedTuple):
    upgraded: int
    pending: int


class WithoutTarget(NamedTuple):
    workflow: str
    queue: str
    count: int  # type: ignore[assignment]
    sample_ids: list[str]
    is_known: bool  # the version has the workflow, so it is the queue that none of its workers serves


@query
async def request_upgrade(
    store: Store, *, where: Conditions, request: str, target: str | None, size: int, is_awaited: bool
) -> None: ...


@query
async def lanes_to_adopt(store: Store, *, abilities: Abilities) -> list[UpgradeLane]: ...


@query
async def take_upgrade_batch(store: Store, *, version: str, workflows: Sequence[str]) -> Batch | None: ...


@query
async def upgrade_candidates(store: Store, *, keys: Sequence[int], version: str) -> list[Upgradable]: ...


@query
async def apply_verdicts(store: Store, *, verdicts: Sequence[Fit], version: str) -> list[int]: ...


@query
async def note_upgraded(
    store: Store, *, batch: Batch, left: Sequence[int], upgraded: int, problems: Sequence[str]
) -> None: ...


@query
async def upgrade_progress(store: Store, *, request: str) -> UpgradeProgress: ...


@query
async def upgrade_problems(store: Store, *, request: str) -> list[str]: ...


@query
async def without_target(store: Store, *, request: str, target: str | None) -> list[WithoutTarget]: ...


@query
async def forget_upgrade(store: Store, *, request: str) -> None: ...


@query
async def forget_old_upgrades(store: Store) -> None: ...


@query
async def misfits(store: Store) -> list[MisfitGroup]: ...
