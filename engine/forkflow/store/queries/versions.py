"""The order of versions, and what each declares."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.model.info import VersionInfo
from forkflow.store.queries.claim import Abilities
from forkflow.store.query import Store, query


class Declaration(NamedTuple):
    workflow: str
    queue: str | None
    timeout: float | None
    secrets: str | None  # JSON: their places in its input, and in the results of steps and children by name
    failure_hooks: str | None  # JSON: their names


class VersionStanding(NamedTuple):
    is_current: bool
    is_overwritten: bool  # another version has applied its declarations since this one did


@query
async def introduce_version(store: Store, *, version: str, workflows: Sequence[Declaration]) -> None: ...


@query
async def standing(store: Store, *, abilities: Abilities) -> VersionStanding: ...


@query
async def lock_declarations(store: Store) -> None: ...


@query
async def note_declared(store: Store, *, version: str) -> None: ...


@query
async def note_schedules(store: Store, *, worker: int | None, names: Sequence[str]) -> None: ...


@query
async def declaration(store: Store, *, workflow: str, version: str) -> Declaration | None: ...


@query
async def versions(store: Store) -> list[VersionInfo]: ...


@query
async def promote_version(store: Store, *, version: str) -> None: ...
