"""The bookkeeping of migrations."""

from typing import NamedTuple

from forkflow.store.query import Store, query


class SchemaFound(NamedTuple):
    has_schema: bool
    has_migrations: bool


class Applied(NamedTuple):
    number: int
    oldest_code: int
    is_finished: bool
    steps_done: int
    cursor: int


@query
async def find_schema(store: Store, *, schema: str) -> SchemaFound: ...


@query
async def applied_migrations(store: Store) -> list[Applied]: ...


@query
async def try_to_lock_migrations(store: Store, *, schema: str) -> bool: ...


@query
async def create_schema(store: Store) -> None: ...


@query
async def create_migrations(store: Store) -> None: ...


@query
async def add_progress_to_migrations(store: Store) -> None: ...


@query
async def keep_workers_out(store: Store) -> None: ...


@query
async def outdated_workers(store: Store, *, oldest_code: int) -> list[str]: ...


@query
async def forget_outdated_workers(store: Store, *, oldest_code: int) -> None: ...


@query
async def note_progress(store: Store, *, progress: Applied) -> None: ...
