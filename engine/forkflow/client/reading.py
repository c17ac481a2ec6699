"""The part of a client that only reads."""

import builtins
from collections.abc import AsyncIterator
from os import PathLike
from typing import Any, TypeVar

from forkflow.client.callers import refuse_workflow_code
from forkflow.client.lineage import StepComparison, compare_steps
from forkflow.client.overview import DatabaseInfo, describe_database, read_activity
from forkflow.client.queues import QueueInfo, find_queues
from forkflow.errors import InvalidArgument, no_workflow
from forkflow.histories.exporting import export
from forkflow.limits import Duration, check_integer, check_name, check_text
from forkflow.model.actions import ActionInfo
from forkflow.model.filter import Filter, check_filter
from forkflow.model.info import (
    Activity,
    EffectInfo,
    MessageInfo,
    MisfitGroup,
    StepInfo,
    Stranded,
    VersionInfo,
    WorkerInfo,
    WorkflowInfo,
)
from forkflow.recovery.handle import Recovery, RecoveryInfo, recovery_info
from forkflow.recovery.looking import Doing, Doubt, FailedAttempt, failed_attempts, find_doing, find_doubts
from forkflow.recovery.triage import FailureGroup, triage
from forkflow.runs.listing import list_workflows
from forkflow.store.borrowed import Borrowed
from forkflow.store.database import Database
from forkflow.store.queries import actions as action_queries
from forkflow.store.queries import ledger, overview, read
from forkflow.store.queries import triage as triage_queries
from forkflow.store.queries.client import find, unread_messages
from forkflow.store.queries.recovery import recoveries
from forkflow.store.queries.upgrade import misfits
from forkflow.store.queries.versions import versions
from forkflow.store.query import Store

R = TypeVar("R")

_EVERYTHING = Filter()


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.guard = refuse_workflow_code

    async def unread(self, id: str, *, limit: int | None = None, fold: int | None = None) -> builtins.list[MessageInfo]:
        """The messages that workflow `id`, or its latest fork, hasn't received, oldest first and at most `limit`.

        `fold` and the errors are as for `get`.
        """
        await self._key(id)
        return await unread_messages(
            self._database, id=id, limit=check_bound("limit", limit), fold=check_bound("fold", fold)
        )

    async def get(self, id: str, *, fold: int | None = None) -> WorkflowInfo:
        """The status, input and outcome of a workflow.

        Args:
            id: The workflow's id.
            fold: An input or result of more bytes than this isn't fetched, and comes as a `Folded`.

        Raises:
            NotFound: There is no such workflow.
        """
        return or_not_found(id, await read.get(self._database, id=check_id(id), fold=check_bound("fold", fold)))

    async def steps(
        self, id: str, *, start: int = 0, limit: int | None = None, fold: int | None = None
    ) -> builtins.list[StepInfo]:
        """The steps of workflow `id` in the order that they ended, inherited ones included.

        It passes over the first `start`, and gives at most `limit`. `fold` and the errors are as for `get`.
        """
        return await self._steps(id, fold, check_integer("start", start, least=0), check_bound("limit", limit))

    async def count_steps(self, id: str) -> int:
        """How many steps workflow `id` has. Raises `NotFound` if there is no such workflow."""
        return or_not_found(id, await read.count_steps(self._database, id=check_id(id)))

    async def list(
        self,
        filter: Filter = _EVERYTHING,
        *,
        newest_first: bool = False,
        after: str | None = None,
        limit: int | None = None,
        fold: int | None = None,
    ) -> AsyncIterator[WorkflowInfo]:
        """The matching workflows, oldest first.

        Args:
            filter: Which workflows. The default is all.
            newest_first: Reverse the order.
            after: The last id of the page before.
            limit: The most to give.
            fold: As for `get`.

        Raises:
            NotFound: `after`, or the filter's parent or recovery, doesn't exist.

        Example:
            ```python
            async for info in client.list(Filter(status="ERROR"), limit=20):
                print(info.id, info.error)
            ```
        """
        key = None if after is None else await self._key(after)
        bounds = check_bound("limit", limit), check_bound("fold", fold)
        async for info in list_workflows(
            self._database, await self._checked(filter), key, *bounds, newest_first=newest_first
        ):
            yield info

    async def count(self, filter: Filter = _EVERYTHING, *, at_most: int | None = None) -> int:
        """How many workflows match `filter`. Counting stops at `at_most`, so that its cost stays flat."""
        conditions = (await self._checked(filter)).conditions()
        if at_most is None:
            return await read.count(self._database, where=conditions)
        return await read.count_up_to(self._database, where=conditions, at_most=check_integer("at_most", at_most))

    async def queues(self, *, count_to: int | None = None) -> builtins.list[QueueInfo]:
        """The queues that are declared or have work. Counting their backlogs stops at `count_to`."""
        return await find_queues(self._database, None, check_bound("count_to", count_to))

    async def versions(self) -> builtins.list[VersionInfo]:
        """Every version that has had a worker, the one most recently introduced or made current first."""
        return await versions(self._database)

    async def misfits(self) -> builtins.list[MisfitGroup]:
        """The PENDING and WAITING workflows that an upgrade has left behind, by cause, largest group first."""
        return await misfits(self._database)

    async def stranded(self, *, count_to: int | None = None) -> builtins.list[Stranded]:
        """PENDING or WAITING work that no live worker can run. Counting each kind stops at `count_to`."""
        return await overview.stranded(self._database, count_to=check_bound("count_to", count_to))

    async def workers(self) -> builtins.list[WorkerInfo]:
        """The live workers, by version."""
        return await overview.workers(self._database)

    async def activity(self, since: Duration = 3600, step: Duration = 60) -> builtins.list[Activity]:
        """How many workflows succeeded and failed in each stretch of time, oldest first.

        Args:
            since: How far back to look. Counts are kept for 31 days.
            step: The length of each stretch, in whole minutes.
        """
        return await read_activity(self._database, since, step)

    async def database(self) -> DatabaseInfo:
        """Which database and schema this client is connected to."""
        return await describe_database(self._database)

    async def effects(
        self, id: str, *, start: int = 0, limit: int | None = None, fold: int | None = None
    ) -> builtins.list[EffectInfo]:
        """The ledger of workflow `id`, oldest effect first, with the effects of its forks, parents and children.

        It passes over the first `start`, and gives at most `limit`. `fold` and the errors are as for `get`.
        """
        first, most = check_integer("start", start, least=0), check_bound("limit", limit)
        if not (
            found := await ledger.effects(
                self._database, id=check_id(id), start=first, limit=most, fold=check_bound("fold", fold)
            )
        ):
            await self._key(id)
        return found

    async def count_effects(self, id: str) -> int:
        """How many `effects` workflow `id` has. Raises `NotFound` if there is no such workflow."""
        return or_not_found(id, await ledger.count_effects(self._database, id=check_id(id)))

    async def failures(self, filter: Filter = _EVERYTHING) -> builtins.list[FailureGroup]:
        """The unrecovered failures that match `filter`, grouped by cause, largest group first.

        Example:
            ```python
            for group in await client.failures():
                print(group.count, group.failed_step, group.pattern)
            ```
        """
        return await triage(self._database, await self._checked(filter))

    async def doubts(self, filter: Filter = _EVERYTHING, *, limit: int | None = None) -> builtins.list[Doubt]:
        """The effects with an unknown outcome in the unrecovered failures that match `filter`.

        It gives the oldest first, and at most `limit`.
        """
        return await find_doubts(self._database, await self._checked(filter), check_bound("limit", limit))

    async def doing(self, id: str) -> Doing:
        """What the live workflow `id` is running or waiting for. Raises `NotFound` if there is no such workflow."""
        return await find_doing(self._database, check_id(id))

    async def attempts(self, id: str, *, limit: int | None = None) -> builtins.list[FailedAttempt]:
        """The failed attempts of a workflow's steps that were to be tried again, in order.

        Args:
            id: The workflow's id.
            limit: Give only this many of the latest.

        Raises:
            NotFound: There is no such workflow.
        """
        if not (found := await failed_attempts(self._database, check_id(id), check_bound("limit", limit))):
            await self._key(id)
        return found

    async def actions(
        self,
        kind: str | None = None,
        subject: str | None = None,
        *,
        before: int | None = None,
        limit: int | None = None,
    ) -> builtins.list[ActionInfo]:
        """What operators did, newest first: to everything, or to one thing, as in `actions("recovery", id)`.

        Args:
            kind: The kind of thing. Give it together with `subject`.
            subject: That thing's name or id.
            before: The last `number` of the page before.
            limit: The most to give.
        """
        first, most = check_bound("before", before) or 2**63 - 1, check_bound("limit", limit)
        if kind is None and subject is None:
            return await action_queries.actions(self._database, before=first, limit=most)
        kind, subject = check_name("An action's kind", kind), check_name("An action's subject", subject)
        return await action_queries.actions_on(self._database, kind=kind, subject=subject, before=first, limit=most)

    async def recoveries(
        self, *, after: str | None = None, limit: int | None = None, id_prefix: str = ""
    ) -> AsyncIterator[RecoveryInfo]:
        """Every recovery, newest first.

        Args:
            after: The last id of the page before.
            limit: The most to give.
            id_prefix: Give only those whose id begins with this.

        Raises:
            NotFound: No recovery has the id `after`.
        """
        before, left = await self.recovery(after)._key() if after else 2**63 - 1, check_bound("limit", limit) or 2**63
        id_prefix = check_text("id_prefix", id_prefix)
        while rows := await recoveries(self._database, before=before, page=min(left, 50), id_prefix=id_prefix):
            for row in rows:
                yield await recovery_info(self._database, row)
            before, left = rows[-1].key, left - len(rows)

    async def lineage(self, id: str, *, fold: int | None = None) -> builtins.list[WorkflowInfo]:
        """The workflow that `id` descends from by forking, and all its forks, oldest first.

        `fold` and the errors are as for `get`.
        """
        await self._key(id)
        return await triage_queries.lineage(self._database, id=id, fold=check_bound("fold", fold))

    async def compare(
        self, id: str, source: str | None = None, *, fold: int | None = None
    ) -> builtins.list[StepComparison]:
        """Compare a fork with its source, step by step.

        Args:
            id: The fork's id.
            source: The id of any other workflow to compare it with.
            fold: As for `get`.

        Raises:
            InvalidArgument: The workflow isn't a fork, and there is no `source`.
            NotFound: One of the two doesn't exist.
        """
        if (source := source or (await self.get(id, fold=1)).forked_from) is None:
            raise InvalidArgument(f"Workflow {id!r} isn't a fork. Name a source to compare it with.")
        return compare_steps(*[await self._steps(each, fold, with_fingerprints=True) for each in (source, id)])

    async def export(self, filter: Filter, path: str | PathLike[str], *, limit: int | None = None) -> int:
        """Write histories, newest first, to a file for `check_replay`, and return how many.

        Args:
            filter: Which workflows.
            path: The file.
            limit: The most to write.

        Raises:
            HistoryFileError: The file can't be written.
        """
        return await export(self._database, await self._checked(filter), path, limit)

    def recovery(self, id: str) -> Recovery:
        """A handle on the recovery with this `id`. Await it to check that it exists, which raises `NotFound`."""
        return Recovery(self._database, check_name("A recovery's id", id))

    async def _checked(self, filter: Filter) -> Filter:
        """A mistyped id of a recovery or a parent would otherwise just select nothing."""
        for id in (check_filter(filter).recovery, filter.forked_in):
            if id is not None:
                await self.recovery(id)
        if filter.parent is not None:
            await self._key(filter.parent)
        return filter

    async def _steps(
        self, id: str, fold: int | None, start: int = 0, limit: int | None = None, *, with_fingerprints: bool = False
    ) -> builtins.list[StepInfo]:
        rows = await read.steps(
            self._database,
            id=check_id(id),
            fold=check_bound("fold", fold),
            start=start,
            limit=limit,
            with_fingerprints=with_fingerprints,
        )
        if not rows:
            await self._key(id)
        return rows

    async def _key(self, id: str, connection: Any = None) -> int:
        return or_not_found(id, next(iter(await find(self._store(connection), ids=[check_id(id)])), None)).key

    def _store(self, connection: Any) -> Store:
        self._database.check_caller()
        return self._database if connection is None else self._borrow(connection)

    def _borrow(self, connection: Any) -> Borrowed:
        self._database.check_caller()
        return Borrowed.of(connection, self._database.server.schema)


def or_not_found(id: str, found: R | None) -> R:
    if found is None:
        raise no_workflow(id)
    return found


def check_id(id: object) -> str:
    return check_name("A workflow's id", id)


def check_bound(what: str, number: int | None) -> int | None:
    return None if number is None else check_integer(what, number)
