"""Answers executions' questions about the ledger. Changes that go with a checkpoint are the writer's."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import orjson

from forkflow.model.app import App
from forkflow.model.checkpoint import Claim
from forkflow.model.ledger import Answer, LedgerChange, Question, Undoable
from forkflow.store.database import Database
from forkflow.store.queries import ledger as queries
from forkflow_workers.services.jobs import Jobs
from forkflow_workers.services.outage import persist

T = TypeVar("T")


class Ledger:
    def __init__(self, database: Database, app: App) -> None:
        self._database = database
        self._jobs = Jobs("ledger")
        self.run = self._jobs.run
        steps = {name: ",".join(step.once_per) for name, step in app.steps_by_any_name.items() if step.once_per}
        self.once_per_steps = orjson.dumps(steps).decode()

    def ask(self, question: Question) -> "asyncio.Future[Answer]":
        return self._jobs.add(self._ask, question)

    def release(self, lineage: int, call: int, seq: int) -> "asyncio.Future[object]":
        return self._jobs.add(self._release, queries.Unreceived(lineage, call, seq))

    def claim(self, change: LedgerChange) -> Awaitable[None]:
        return self._query(queries.claim_effect, change=change)

    def is_tree_busy(self, claim: Claim, until: float) -> Awaitable[bool]:
        return self._query(queries.is_tree_busy, root=claim.root, run=claim.run, until=until)

    def undoable(self, claim: Claim, steps: Sequence[str], *, own_after: int | None) -> Awaitable[list[Undoable]]:
        if own_after is None:
            return self._query(queries.others_undoable, root=claim.root, lineage=claim.lineage, steps=steps)
        return self._query(queries.own_undoable, lineage=claim.lineage, steps=steps, after=own_after)

    def child_containing(self, claim: Claim, lineage: int) -> Awaitable[int | None]:
        return self._query(queries.child_containing, parent=claim.lineage, lineage=lineage)

    async def earlier_calls(self, claim: Claim) -> set[tuple[str, int | None]]:
        return set(await self._query(queries.earlier_calls, run=claim.run))

    def _query(self, query: Callable[..., Awaitable[T]], **parameters: object) -> Awaitable[T]:
        return persist("ledger", partial(query, self._database, **parameters))

    async def _ask(self, questions: list[Question]) -> dict[int, Answer]:
        answers = [Answer([], []) for _ in questions]
        for asked, is_match, entry in await queries.ask_ledger(self._database, questions=questions):
            (answers[asked].matches if is_match else answers[asked].unclaimed).append(entry)
        return dict(enumerate(answers))

    async def _release(self, calls: list[queries.Unreceived]) -> dict[int, Any]:
        await queries.release_unreceived(self._database, calls=calls)
        return dict.fromkeys(range(len(calls)))
