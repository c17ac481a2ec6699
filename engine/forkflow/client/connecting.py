"""Opens a client, and migrates a schema."""

from collections.abc import Generator
from functools import partial
from typing import Any

from forkflow.client.callers import refuse_workflow_code
from forkflow.client.client import Client
from forkflow.store.database import Database
from forkflow.store.password import Password
from forkflow.store.statements import DEFAULT_SCHEMA


class connect:
    """Connect to the database, and give a `Client`. Use it with `async with`, or await it and call `close` later.

    Args:
        url: A `postgresql://` URL, with no driver's name. The default is FORKFLOW_DATABASE_URL, and without that the
            local database.
        schema: The schema that holds Forkflow's tables. The default is "forkflow".
        migrate: Create or upgrade the schema. If false, a schema that is missing or old is an error.
        password: Replaces the URL's. For one that rotates, give a function, plain or async, that returns it: each new
            connection calls it.

    Raises:
        DatabaseError: The database can't be reached or used.

    Example:
        ```python
        async with forkflow.connect() as client:
            await client.start(bill("c42"))
        ```
    """

    def __init__(
        self, url: str | None = None, *, schema: str = DEFAULT_SCHEMA, migrate: bool = True, password: Password = None
    ) -> None:
        self._open = partial(Database.open, url, schema, password=password, may_migrate=migrate)

    def __await__(self) -> Generator[Any, None, Client]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Client:
        refuse_workflow_code()
        self._client = Client(await self._open())
        return self._client

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()


async def migrate(url: str | None = None, *, schema: str = DEFAULT_SCHEMA, password: Password = None) -> list[int]:
    """Create or upgrade the schema, and return the numbers of the migrations applied.

    `url`, `schema`, `password` and the errors are as for `connect`.
    """
    async with connect(url, schema=schema, password=password) as client:
        return client._database.applied
