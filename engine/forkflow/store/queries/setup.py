"""A connection's settings, and notifications."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.store.query import Store, query


class ServerFacts(NamedTuple):
    pid: int
    server_version: int
    encoding: str
    synchronous_commit: str
    client_min_messages: str
    is_read_only: bool
    is_windows: bool


@query
async def probe(store: Store) -> ServerFacts: ...


@query
async def is_read_only(store: Store) -> bool: ...


@query
async def has_client_certificate(store: Store) -> bool: ...


@query
async def wait_for_standby(store: Store) -> None: ...


@query
async def notify(store: Store, *, channel: str, hints: Sequence[str]) -> None: ...
