"""The part of a client that starts workflows, and acts on live ones."""

import builtins
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar, Unpack, overload
from uuid import uuid4

from forkflow.client.handle import Handle
from forkflow.client.matches import Matches
from forkflow.client.reading import Reader, check_id, or_not_found
from forkflow.client.watcher import Watcher
from forkflow.errors import InvalidArgument
from forkflow.model.attributes import dump_changes
from forkflow.model.call import Call, Options
from forkflow.model.filter import Filter
from forkflow.model.start import new_start
from forkflow.model.workflow import Workflow
from forkflow.model.wrapping import EnteredStart
from forkflow.replay.messages import dump_message
from forkflow.runs.attributes import change_attributes
from forkflow.runs.cancelling import announce_cancellation, cancel_trees
from forkflow.runs.enqueuing import start_all
from forkflow.runs.matching import key_slices
from forkflow.runs.messaging import send_message, start_for, start_if_missing
from forkflow.runs.start_middleware import wrappers_of
from forkflow.runs.starting import announce, insert, start_one
from forkflow.store.batcher import Batcher
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries.client import latest
from forkflow.store.query import Store
from forkflow.tracing import tracing

R = TypeVar("R")


class Runner(Reader):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._watcher = Watcher(database)
        self._starts = Batcher(database.server, insert)

    async def start(self, call: Call[R], /, *, connection: Any = None, **options: Unpack[Options]) -> Handle[R]:
        """Enqueue a workflow. The same id with the same name and input gives the same workflow again.

        Args:
            call: The workflow with its arguments.
            connection: Join the transaction that is open on this connection of asyncpg, psycopg 3 or Django, or on this
                SQLAlchemy session or connection. The workflow then exists only if that transaction commits.
            **options: Those of `Call.options`, such as `id`.

        Raises:
            IdConflict: The id belongs to a workflow with another name or input.
            UnstorableValue: The input wouldn't come back from the database as it went in.

        Example:
            ```python
            handle = await client.start(bill("c42"), id="bill-c42-2026-12")
            print(await handle.result())
            ```
        """
        start = new_start(call.options(**options) if options and isinstance(call, Call) else call)
        if wrappers := wrappers_of(call, tracing()):
            with EnteredStart(wrappers, start) as entered:
                id = await start_one(self._database, self._starts, entered.start, self._store(connection))
        else:
            id = await start_one(self._database, self._starts, start, self._store(connection))
        return Handle(self, id, call.definition, start.run.version)

    async def start_many(
        self, calls: Iterable[Call[R]] | AsyncIterable[Call[R]], /, *, connection: Any = None
    ) -> builtins.list[Handle[R]]:
        """Enqueue many workflows in batches, and return their handles in order.

        It raises what `start` does. After an error the earlier batches stay; with ids, calling again is safe.

        Args:
            calls: Any iterable or async iterable of calls.
            connection: As for `start`.

        Example:
            ```python
            await client.start_many(bill(name).options(id=f"bill-{name}") for name in customers)
            ```
        """
        async with aclosing(start_all(self._database, calls, self._store(connection))) as batches:
            return [
                Handle(self, id, call.definition, run.version)
                async for batch, ids in batches
                for (run, call), id in zip(batch, ids, strict=True)
            ]

    async def send(
        self,
        id: str,
        topic: str,
        value: Any = None,
        *,
        key: str | None = None,
        start: Call[Any] | None = None,
        connection: Any = None,
    ) -> bool:
        """Send a message to a workflow, or to its latest fork.

        Args:
            id: The workflow's id.
            topic: The topic that the workflow passes to `receive`.
            value: The message.
            key: A second message with the same key is ignored.
            start: A call to start under this id if there is no such workflow, in one transaction with the message.
            connection: As for `start`.

        Returns:
            False, with nothing sent, if the workflow has ended for good.

        Raises:
            NotFound: There is no such workflow, and no `start`.
            UnstorableValue: The value can't be stored.
        """
        stored, dedupe, hints = dump_message(id, topic, value, key), key or uuid4().hex, self._database.hints
        if start is None:
            return await send_message(self._store(connection), hints, id, topic, stored, dedupe)
        recipient = start_for(id, start)

        async def start_and_send(store: Store) -> bool:
            await start_if_missing(store, entered.start)
            return await send_message(store, hints, id, topic, stored, dedupe)

        with EnteredStart(wrappers_of(start, tracing()), recipient) as entered:
            is_sent = await self._transact(start_and_send, connection)
        announce(hints, [recipient])
        hints.announce(Hint.WAKEUP)  # again, now that the message is committed
        return is_sent

    @overload
    def handle(self, id: str) -> Handle[Any]: ...
    @overload
    def handle(self, id: str, workflow: Workflow[..., R]) -> Handle[R]: ...
    def handle(self, id: str, workflow: Workflow[..., Any] | None = None) -> Handle[Any]:
        """A handle on the workflow with this `id`. It doesn't check that there is one.

        Pass the `workflow` itself to give the result its type.
        """
        if not isinstance(workflow, Workflow | None):
            raise InvalidArgument("handle's second argument is the workflow itself, which gives the result its type.")
        return Handle(self, check_id(id), workflow)

    @overload
    async def cancel(self, target: str, /, *, force: bool = False, connection: Any = None) -> bool: ...
    @overload
    async def cancel(self, target: Filter, /, *, force: bool = False) -> int: ...
    async def cancel(self, target: str | Filter, /, *, force: bool = False, connection: Any = None) -> int:
        """Cancel workflows with all their descendants.

        A workflow that has started sees `CancelledError`, and is live until it has cleaned up.

        Args:
            target: An id or a filter. The id of a workflow that has been forked stands for its latest fork.
            force: End it at once, with no clean-up.
            connection: As for `start`. It can't go with a filter.

        Returns:
            For an id, whether the cancellation came before the workflow's end. For a filter, how many were cancelled.

        Raises:
            NotFound: No workflow has this id.
        """
        if not isinstance(target, Filter):
            tried = None  # it may be forked again between the look and the cancellation
            while (
                key := or_not_found(target, await latest(self._store(connection), id=check_id(target))).key
            ) != tried:
                if await self._cancel([tried := key], force, connection):
                    return True
            return False
        if connection is not None:
            raise InvalidArgument("Cancelling by filter works in batches, so it can't join a transaction. Pass an id.")
        return await (await self._pin(target, is_live=True)).cancel(force=force)

    async def pin(self, filter: Filter) -> Matches:
        """The workflows that match `filter` now. Count them with `len`, then `cancel` or `purge` only those."""
        return await self._pin(filter)

    async def set_attributes(self, id: str, changes: Mapping[str, Any], /, *, connection: Any = None) -> None:
        """Add or replace attributes of a workflow, or of its latest fork.

        Filters find them at once. The workflow's steps and logs get them when a worker next loads it.

        Args:
            id: The workflow's id.
            changes: The new values, by name. `...` removes an attribute.
            connection: As for `start`.

        Raises:
            NotFound: There is no such workflow.
        """
        stored = dump_changes(changes)

        async def change(store: Store) -> None:
            await change_attributes(store, or_not_found(id, await latest(store, id=check_id(id))).key, None, stored)

        await self._transact(change, connection)

    async def _pin(self, filter: Filter, **conditions: bool) -> Matches:
        slices = key_slices(self._database, (await self._checked(filter)).conditions() | conditions, 100_000)
        return Matches(self, filter, [key async for keys in slices for key in keys])

    async def _cancel(self, keys: builtins.list[int], force: bool, connection: Any = None) -> int:
        cancelled = await self._transact(lambda store: cancel_trees(store, keys, force=force), connection)
        announce_cancellation(self._database.hints)
        return cancelled

    async def _transact(self, work: Callable[[Store], Awaitable[R]], connection: Any) -> R:
        if connection is None:
            return await self._database.transact(work)
        store = self._borrow(connection)
        async with store.savepoint():
            return await work(store)
