"""`connect`, and the client that it gives."""

import builtins
from collections.abc import AsyncIterable, AsyncIterator, Generator, Iterable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar, Unpack, overload

from forkflow.client.filter import Filter, check_filter
from forkflow.client.handle import Handle
from forkflow.client.info import StepInfo, Stranded, WorkflowInfo, step_info, workflow_info
from forkflow.client.starting import new_run, start_all, start_batch
from forkflow.client.watcher import Watcher, find_stranded
from forkflow.definitions.call import Call, Options
from forkflow.definitions.workflow import Workflow
from forkflow.errors import no_workflow
from forkflow.fork.recovery import Recovery, create_recovery
from forkflow.fork.request import ForkOptions, StepName, make_request
from forkflow.fork.single import fork_one
from forkflow.fork.versions import warn
from forkflow.limits import check_name
from forkflow.store.database import Database
from forkflow.store.hints import Topic
from forkflow.store.link import Row
from forkflow.store.statements import DEFAULT_SCHEMA

R = TypeVar("R")

_EVERYTHING = Filter()
_PAGE_CHARACTERS = 16 * 2**20


class Client:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watcher = Watcher(database)

    async def start(self, call: Call[R], /, **options: Unpack[Options]) -> Handle[R]:
        """Enqueue a workflow. The same id with the same name and input gives the same workflow again."""
        run = new_run(call.options(**options) if options and isinstance(call, Call) else call)
        await start_batch(self._database, [(run, call)])
        return Handle(self, run.id, call.definition, run.version)

    async def start_many(self, calls: Iterable[Call[R]] | AsyncIterable[Call[R]], /) -> builtins.list[Handle[R]]:
        """Enqueue in batches. After an error the earlier batches stay; with ids, calling again is safe."""
        async with aclosing(start_all(self._database, calls)) as batches:
            return [
                Handle(self, run.id, call.definition, run.version) async for batch in batches for run, call in batch
            ]

    @overload
    def handle(self, id: str) -> Handle[Any]: ...
    @overload
    def handle(self, id: str, workflow: Workflow[..., R]) -> Handle[R]: ...
    def handle(self, id: str, workflow: Workflow[..., Any] | None = None) -> Handle[Any]:
        return Handle(self, _id(id), workflow)

    async def get(self, id: str) -> WorkflowInfo:
        return workflow_info(await self._one("get", id))

    async def steps(self, id: str) -> builtins.list[StepInfo]:
        """The workflow's steps in the order that they ended, inherited ones included."""
        rows = await self._database.fetch("steps", id=_id(id))
        if not rows:
            await self._one("find", id)
        return [step_info(row) for row in rows]

    async def list(self, filter: Filter = _EVERYTHING) -> AsyncIterator[WorkflowInfo]:
        """The matching workflows, oldest first."""
        conditions, after, page = check_filter(filter).conditions(), 0, 20
        while True:
            rows = await self._database.search("list", conditions, after=after, page=page)
            for row in rows:
                yield workflow_info(row)
            if len(rows) < page:
                return
            # Pages grow while the values are small.
            size = sum(len(row["input"]) + len(row["result"] or "") for row in rows)
            after, page = rows[-1]["key"], max(1, min(8 * page, 5000, page * _PAGE_CHARACTERS // size))

    async def count(self, filter: Filter = _EVERYTHING) -> int:
        count: int = (await self._database.search("count", check_filter(filter).conditions()))[0]["count"]
        return count

    @overload
    async def cancel(self, target: str, /) -> bool: ...
    @overload
    async def cancel(self, target: Filter, /) -> int: ...
    async def cancel(self, target: str | Filter, /) -> int:
        """For an id: whether the cancellation came before the end. For a filter: how many it cancelled."""
        if not isinstance(target, Filter):
            return bool(await self._cancel([(await self._one("find", target))["key"]]))
        cancelled = after = 0
        while rows := await self._database.search("live_keys", target.conditions(), after=after, page=5000):
            cancelled += await self._cancel([row["key"] for row in rows])
            after = rows[-1]["key"]
        return cancelled

    async def stranded(self) -> builtins.list[Stranded]:
        """PENDING work that no live worker can run, by workflow, version and queue."""
        return await find_stranded(self._database)

    async def fork(
        self,
        id: str,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[Any, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        **options: Unpack[ForkOptions],
    ) -> Handle[Any]:
        """Enqueue a copy of a workflow that reuses its results up to `from_step`, by default its failure."""
        id = _id(id)
        results_by_id, input_by_id = ({} if given is None else {id: given} for given in (results, input))
        fork = await fork_one(self._database, id, make_request(from_step, version, results_by_id, input_by_id, options))
        warn(fork.warnings)
        return Handle(self, fork.id, None, fork.version, tuple(fork.warnings))

    async def fork_many(
        self,
        filter: Filter,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[str, Mapping[Any, Any]] | None = None,
        input: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Unpack[ForkOptions],
    ) -> Recovery:
        """Create a recovery that forks every match. `results` and `input` go by workflow id."""
        request = make_request(from_step, version, results or {}, input or {}, options)
        warnings = await create_recovery(self._database, check_filter(filter), request)
        warn(warnings)
        return Recovery(self._database, request.id, warnings)

    def recovery(self, id: str) -> Recovery:
        return Recovery(self._database, check_name("A recovery's id", id))

    async def close(self) -> None:
        try:
            await self._watcher.close()
        finally:
            await self._database.close()

    async def _one(self, statement: str, id: str) -> Row:
        for row in await self._database.fetch(statement, id=_id(id)):
            return row
        raise no_workflow(id)

    async def _cancel(self, keys: builtins.list[int]) -> int:
        cancelled = await self._database.fetch("cancel", keys=keys, withdraw=True)
        self._database.hints.announce(Topic.CANCELLED)
        return len(cancelled)


class connect:
    """Connects, and migrates on first use. Use it with `async with`, or await it and call `close` later.

    Without `url` it reads FORKFLOW_DATABASE_URL, and without that it runs the local database.
    """

    def __init__(self, url: str | None = None, *, schema: str = DEFAULT_SCHEMA) -> None:
        self._url, self._schema = url, schema

    def __await__(self) -> Generator[Any, None, Client]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Client:
        self._client = Client(await Database.open(self._url, self._schema))
        return self._client

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()


async def migrate(url: str | None = None, *, schema: str = DEFAULT_SCHEMA) -> list[int]:
    """Create or upgrade the schema, and return the numbers of the migrations applied."""
    async with connect(url, schema=schema) as client:
        return client._database.applied


def _id(id: object) -> str:
    return check_name("A workflow's id", id)
