"""Gives the workflows that have called `continue_as` their fresh histories."""

import asyncio
from typing import Any

from forkflow.replay.execution import Execution
from forkflow.store.database import Database
from forkflow.store.queries.continuing import continue_run
from forkflow.store.queries.start import lock_runs
from forkflow.store.query import Store
from forkflow_workers.services.jobs import Jobs


class Continuations:
    def __init__(self, database: Database) -> None:
        self._database, self._jobs = database, Jobs("continuations")
        self.run = self._jobs.run

    def add(self, execution: Execution, workflow: str, input: str) -> "asyncio.Future[Any]":
        return self._jobs.add(self._continue, (execution, workflow, input), len(input))

    async def _continue(self, batch: list[tuple[Execution, str, str]]) -> dict[int, Any]:
        async def continue_all(store: Store) -> None:
            # A statement of its own, so that the next sees a branch whose commit it had to wait for.
            await lock_runs(store, keys=sorted(execution.claim.run for execution, _, _ in batch))
            for execution, workflow, input in batch:
                claim = execution.claim
                await continue_run(
                    store,
                    run=claim.run,
                    token=claim.token,
                    continued=claim.continued,
                    workflow=workflow,
                    input=input,
                    history_from=execution.history.next_seq,
                    unread=list(execution.history.given_back),
                )

        await self._database.transact(continue_all)
        return dict.fromkeys(range(len(batch)))
