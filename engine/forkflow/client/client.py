"""The client: starts, steers and forks workflows. What it can read is in reading.py."""

import asyncio
import builtins
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Literal, TypeVar, Unpack, overload
from uuid import uuid4
from zoneinfo import ZoneInfo

from forkflow.client.handle import Handle
from forkflow.client.matches import Matches
from forkflow.client.overview import live_version
from forkflow.client.plans import ForkPlan, make_plan
from forkflow.client.queues import QueueHandle
from forkflow.client.reading import Reader, check_id, or_not_found
from forkflow.client.schedules import ScheduleHandle, ScheduleInfo, create_schedule, schedule_info
from forkflow.client.watcher import Watcher
from forkflow.errors import InvalidArgument
from forkflow.forks.request import ForkOptions, Request, make_request
from forkflow.forks.single import fork_one, fork_together
from forkflow.forks.versions import warn
from forkflow.histories.upgrading import Upgrade, upgrade
from forkflow.limits import Duration, check_name, seconds
from forkflow.model.actions import new_action
from forkflow.model.attributes import dump_changes
from forkflow.model.call import Call, Options
from forkflow.model.filter import Filter
from forkflow.model.purged import Purged
from forkflow.model.queue import Queue
from forkflow.model.rotated import Rotated
from forkflow.model.rules import StepName
from forkflow.model.schedule import CatchUp, Schedule
from forkflow.model.start import new_start
from forkflow.model.workflow import Workflow
from forkflow.model.wrapping import EnteredStart
from forkflow.recovery.controls import Controls, RecoveryOptions, split_options
from forkflow.recovery.creating import Members, create_recovery
from forkflow.recovery.handle import Recovery
from forkflow.replay.messages import dump_message
from forkflow.runs.attributes import change_attributes
from forkflow.runs.cancelling import announce_cancellation, cancel_trees
from forkflow.runs.enqueuing import start_all
from forkflow.runs.matching import key_slices
from forkflow.runs.messaging import send_message, start_for, start_if_missing
from forkflow.runs.purging import erase
from forkflow.runs.rotating import rotate_keys
from forkflow.runs.start_middleware import wrappers_of
from forkflow.runs.starting import announce, insert, start_one
from forkflow.store.batcher import Batcher
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries import manage
from forkflow.store.queries.actions import record_action
from forkflow.store.queries.client import latest
from forkflow.store.queries.versions import promote_version
from forkflow.store.query import Store
from forkflow.tracing import tracing

R = TypeVar("R")


class Client(Reader):
    """Starts, reads, cancels and forks workflows. `connect` gives one.

    It works only on the event loop that connected it, and not in a workflow's own code. Any method raises
    `InvalidArgument` for a wrong argument, and `DatabaseUnavailable` if the database can't be reached.
    """

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._watcher = Watcher(database)
        self._starts = Batcher(database.server, insert)
        self._forks = Batcher(database.server, fork_together)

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

    async def record_action(
        self, verb: str, kind: str, subject: str, *, by: str | None = None, reason: str | None = None
    ) -> None:
        """Add an entry to the history that `actions` reads. Recoveries record their own.

        Args:
            verb: What was done.
            kind: The kind of thing that it was done to. An action of the kind "workflow" is purged with that workflow.
            subject: That thing's name or id.
            by: Who did it. The default is user@host.
            reason: Why.

        Example:
            ```python
            await client.record_action("pause", "queue", "mail", reason="Outage")
            ```
        """
        await record_action(self._database, action=new_action(verb, kind, subject, by, reason))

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

    async def purge(self, filter: Filter, *, older_than: Duration = 0, keep_failures: bool = True) -> Purged:
        """Delete workflows with their forks and descendants, where all of those have ended.

        Args:
            filter: Which workflows.
            older_than: Keep a tree in which a workflow ended more recently than this.
            keep_failures: Keep a tree that has an unrecovered failure.

        Returns:
            How many were deleted, as an int whose `kept` says which matching workflows stay, and why.
        """
        age = seconds("older_than", older_than, zero=True)
        return await erase(self._database, await self._checked(filter), age, keep_failures)

    async def rotate_keys(self) -> Rotated:
        """Encrypt every stored value anew with the first key in FORKFLOW_KEYS, so that the others can be retired.

        Workers may go on meanwhile, and it can be stopped and run again. Raises MissingKey if no key is set.
        """
        return await rotate_keys(self._database)

    def queue(self, name: str | Queue) -> QueueHandle:
        """A handle on the queue with this `name`, to look at it, pause it or change its limits."""
        return QueueHandle(self._database, name.name if isinstance(name, Queue) else check_name("A queue's name", name))

    def schedule(self, name: str) -> ScheduleHandle:
        """A handle on the schedule with this `name`. It doesn't check that there is one."""
        return ScheduleHandle(self, check_name("A schedule's name", name))

    async def schedules(self) -> builtins.list[ScheduleInfo]:
        """Every schedule, whether code declares it or `create_schedule` made it."""
        return [schedule_info(row) for row in await manage.schedules(self._database)]

    async def create_schedule(
        self,
        name: str,
        cron: str,
        call: Workflow[..., Any] | Call[Any],
        *,
        timezone: str | ZoneInfo = "UTC",
        catch_up: CatchUp | bool = "latest",
    ) -> ScheduleHandle:
        """Make a schedule that no code declares. Making the same one again does nothing.

        Args:
            name: The schedule's name.
            cron: When it ticks.
            call: The workflow or call to start at each tick.
            timezone: As for `App.schedule`.
            catch_up: As for `App.schedule`.

        Raises:
            IdConflict: A different schedule has this name.
        """
        handle = self.schedule(name)
        await create_schedule(self._database, Schedule.of(cron, call, timezone, catch_up, name))
        return handle

    async def set_current_version(self, version: str) -> None:
        """Send new workflows to this `version`, and apply its declarations, until a new one is introduced.

        Raises:
            NotFound: The version has no live worker.
        """
        await promote_version(self._database, version=await live_version(self._database, version))
        self._database.hints.announce(Hint.VERSIONS)
        self._database.hints.announce(Hint.WORK)

    async def upgrade(self, target: str | Filter, /, version: str | None = None) -> Upgrade:
        """Move live workflows and their children to another version, under the same ids.

        A worker of that version replays each history first, and one that doesn't fit stays where it is. The workers
        finish the job even if this call is interrupted.

        Args:
            target: An id or a filter.
            version: A version that has a live worker. The default is the current one.

        Raises:
            NotFound: No workflow has this id, or the version has no live worker.
        """
        if isinstance(target, str):
            target = Filter(ids=[or_not_found(target, await latest(self._database, id=check_id(target))).id])
        chosen = None if version is None else await live_version(self._database, version)
        return await upgrade(self._database, await self._checked(target), chosen)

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
        """Enqueue a copy of a workflow that reuses its results up to a step, and runs the rest again.

        The point where reuse ends is the cut. Effects that have happened keep their results wherever the cut is, unless
        an option says otherwise.

        Args:
            id: The workflow to fork, which is called the source.
            from_step: Where to cut: a step, its name, or a position in `steps`. 0 is the beginning. The default is the
                failure.
            version: The version to run on. The default is the source's, or else the only live one.
            results: Results to supply, by step or position, as for an effect whose outcome was unknown.
            input: Parameters to replace. `...` removes one. Here and in `results`, `"name.field"` replaces one field.
            every_call: Cut at all the calls of `from_step`, and let `undone` mean all the calls of a step.
            rerun: Steps whose effect may run again: the one in doubt or, if none is, those after the cut.
            undone: Steps or positions whose effect was reversed, and must happen again.
            discard: Steps that ran after the failure, and undid nothing.
            allow_new: Steps that may make new effects although the code hasn't asked for an earlier one.
            trust_checkpoints: Keep results whose arguments have changed.
            branch: Make an experiment, which supersedes nothing and stops before any new effect.
            cancel: Cancel a live workflow, and fork it.
            queue: Another queue for the fork.
            timeout: Another timeout. Without it, a declared timeout is that of the fork's version.
            priority: Another priority.
            reason: Why, for the record.
            by: Who, for the record.

        Raises:
            ForkRefused: The fork wouldn't be safe or possible. Its `remedies` say what would.
            NotFound: There is no such workflow.

        Example:
            ```python
            fork = await client.fork("bill-c42", from_step="compute_tax", version="v2")
            print(await fork.result())
            ```
        """
        return await self._fork(check_id(id), make_request(from_step, version, *_by_id(id, results, input), options))

    async def fork_many(
        self,
        filter: Filter,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[str, Mapping[Any, Any]] | None = None,
        input: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Unpack[RecoveryOptions],
    ) -> Recovery:
        """Create a recovery, which forks every match and skips those that `fork` would refuse.

        It also takes the other `options` of `fork`.

        Args:
            filter: Which workflows.
            from_step: As for `fork`.
            version: As for `fork`.
            results: By workflow id, what `fork` takes.
            input: By workflow id, what `fork` takes.
            canary: Fork this many first, and the rest only when those have ended.
            canary_timeout: Pause if the canary hasn't ended by then. The default is 600 seconds.
            max_failure_rate: Pause when more than this share of the ended forks failed again. The default is 0.05 with
                a canary, and no limit without.
            rate: The most forks to make in a second.
            hold_before: Park each fork before this step until `Recovery.release`.

        Example:
            ```python
            recovery = await client.fork_many(Filter(workflow="bill", error="ProviderDown"), canary=100)
            print(await recovery.finished())
            ```
        """
        controls, fork_options = split_options(options)
        request = make_request(from_step, version, results or {}, input or {}, fork_options)
        return await self._recover(await self._checked(filter), request, controls)

    @overload
    async def plan_fork(
        self,
        target: str,
        /,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[Any, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        replay: int | Literal["all"] = 100,
        **options: Unpack[ForkOptions],
    ) -> ForkPlan[Handle[Any]]: ...
    @overload
    async def plan_fork(
        self,
        filter: Filter,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[str, Mapping[Any, Any]] | None = None,
        input: Mapping[str, Mapping[str, Any]] | None = None,
        replay: int | Literal["all"] = 100,
        **options: Unpack[RecoveryOptions],
    ) -> ForkPlan[Recovery]: ...
    async def plan_fork(
        self,
        filter: str | Filter,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[Any, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        replay: int | Literal["all"] = 100,
        **options: Any,
    ) -> ForkPlan[Any]:
        """Say what `fork` would do for an id, or `fork_many` for a filter. It forks nothing.

        `from_step`, `version`, `results`, `input` and the `options` are as for those methods.

        Args:
            filter: An id or a filter.
            replay: About how many of the forks a live worker replays, executing no step, or "all".

        Raises:
            NotFound: No workflow has this id.

        Example:
            ```python
            plan = await client.plan_fork(Filter(workflow="bill", status="ERROR"))
            print(plan.forked, plan.skipped, plan.problems)
            recovery = await plan.apply(canary=100)
            ```
        """
        target = check_id(filter) if isinstance(filter, str) else await self._checked(filter)
        results, input = _by_id(target, results, input) if isinstance(target, str) else (results or {}, input or {})
        request = make_request(from_step, version, results, input, split_options(options)[1])
        return await make_plan(self, target, request, options, replay)

    async def close(self) -> None:
        """Close the client's connections. Leaving `async with connect()` does this."""
        self._database.check_caller()
        try:
            await asyncio.gather(self._watcher.close(), self._starts.close(), self._forks.close())
        finally:
            await self._database.close()

    async def _fork(self, id: str, request: Request) -> Handle[Any]:
        self._database.check_caller()
        fork = await fork_one(self._database, self._forks, id, request)
        warn(fork.warnings)
        return Handle(self, fork.id, None, fork.version, tuple(fork.warnings))

    async def _recover(
        self, filter: Filter, request: Request, controls: Controls, planned: Members | None = None
    ) -> Recovery:
        warnings = await create_recovery(self._database, filter, request, controls, planned)
        warn(warnings)
        return Recovery(self._database, request.id, warnings)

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


def _by_id(id: str, results: object, input: object) -> tuple[dict[str, Any], dict[str, Any]]:
    return {} if results is None else {id: results}, {} if input is None else {id: input}
