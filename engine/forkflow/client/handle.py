"""A handle on one workflow."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from forkflow.client.info import StepInfo, WorkflowInfo
from forkflow.definitions.workflow import Workflow, loaded
from forkflow.errors import ForkflowError, ResultTimeout, WorkflowCancelled, no_workflow
from forkflow.limits import Duration, seconds
from forkflow.status import Status
from forkflow.store.link import Row
from forkflow.values.codec import load_plain
from forkflow.values.exceptions import load_exception

if TYPE_CHECKING:
    from forkflow.client.client import Client

R = TypeVar("R")


class Handle(Generic[R]):
    """For a fork, `version` is the version chosen and `warnings` says if no live worker has it."""

    __slots__ = ("_client", "_definition", "id", "version", "warnings")

    def __init__(
        self,
        client: "Client",
        id: str,
        definition: Workflow[..., R] | None = None,
        version: str | None = None,
        warnings: tuple[str, ...] = (),
    ) -> None:
        self._client, self._definition = client, definition
        self.id, self.version, self.warnings = id, version or None, warnings

    def __repr__(self) -> str:
        return f"<handle {self.id!r}>"

    async def result(self, timeout: Duration | None = None) -> R:
        """Wait for the workflow to end. Return its result or raise its error."""
        try:
            async with asyncio.timeout(None if timeout is None else seconds("timeout", timeout)):
                row = await self._client._watcher.ending(self.id)
        except TimeoutError:
            raise ResultTimeout(
                f"Workflow {self.id!r} hasn't ended yet, and goes on. If it stays PENDING, `client.stranded()` "
                "says whether any live worker can run it."
            ) from None
        if row["status"] is None:
            raise no_workflow(self.id)
        if row["error"] is not None:
            raise load_exception(row["error"])
        if row["status"] == Status.CANCELLED:
            raise WorkflowCancelled(f"Workflow {self.id!r} was cancelled. Fork it to carry on from where it stopped.")
        result: R = self._load(row)
        return result

    async def get(self) -> WorkflowInfo:
        return await self._client.get(self.id)

    async def steps(self) -> list[StepInfo]:
        return await self._client.steps(self.id)

    async def cancel(self) -> bool:
        return await self._client.cancel(self.id)

    async def latest(self) -> "Handle[R]":
        """The fork at the end of this workflow's line of successors, or this workflow if it has none."""
        for id, version in await self._client._database.fetch("latest", id=self.id):
            return Handle(self._client, id, self._definition if id == self.id else None, version)
        raise no_workflow(self.id)

    def _load(self, row: Row) -> Any:
        if self._definition:
            return self._definition.results.load(row["result"])
        if definition := loaded.get((row["workflow"], row["version"])):
            with suppress(ForkflowError):
                return definition.results.load(row["result"])
        return load_plain(row["result"])
