"""A handle on one workflow."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from forkflow.errors import ForkflowError, NotFound, ResultTimeout, WorkflowCancelled, no_workflow
from forkflow.limits import Duration, check_integer, check_name, within
from forkflow.model.info import StepInfo, WorkflowInfo
from forkflow.model.status import Status
from forkflow.model.stream import StreamItem
from forkflow.model.workflow import Workflow, loaded
from forkflow.runs.streams import item_codec, read_stream, read_values
from forkflow.store.queries.client import EndedRun, latest
from forkflow.values.codec import load_plain
from forkflow.values.exceptions import load_exception

if TYPE_CHECKING:
    from forkflow.client.running import Runner

R = TypeVar("R")
T = TypeVar("T")

_REQUIRED: Any = object()


class Handle(Generic[R]):
    """A handle on one workflow, from `Client.start`, `Client.fork` or `Client.handle`.

    Its methods raise `NotFound` if the workflow doesn't exist.

    Attributes:
        id: The workflow's id.
        version: For a fork, the version that was chosen.
        warnings: For a fork, says if no live worker has that version.
    """

    __slots__ = ("_client", "_definition", "id", "version", "warnings")

    def __init__(
        self,
        client: "Runner",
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
        """Wait for the workflow to end. Return its result or raise its error.

        The result has its own classes if the workflow's code is loaded, and is plain data otherwise.

        Args:
            timeout: The longest to wait. The default is for ever.

        Raises:
            ResultTimeout: The time ran out. The workflow goes on.
            WorkflowCancelled: The workflow was cancelled.
        """
        advice = "If it stays PENDING, `client.stranded()` says whether any live worker can run it."
        async with within(timeout, f"Workflow {self.id!r} hasn't ended yet, and goes on. {advice}"):
            row = await self._client._watcher.ending(self.id)
        if row.status is None:
            raise no_workflow(self.id)
        if row.error is not None:
            raise self._error(row)
        if row.status == Status.CANCELLED:
            raise WorkflowCancelled(f"Workflow {self.id!r} was cancelled. Fork it to carry on from where it stopped.")
        result: R = self._load(row)
        return result

    async def get(self) -> WorkflowInfo:
        """The workflow's status, input and outcome."""
        return await self._client.get(self.id)

    async def steps(self) -> list[StepInfo]:
        """The workflow's steps, in the order that they ended."""
        return await self._client.steps(self.id)

    async def cancel(self, *, force: bool = False) -> bool:
        """Cancel the workflow. `force` and the result are as for `Client.cancel`."""
        return await self._client.cancel(self.id, force=force)

    async def send(self, topic: str, value: Any = None, *, key: str | None = None) -> bool:
        """Send the workflow a message. `topic`, `value`, `key` and the result are as for `Client.send`."""
        return await self._client.send(self.id, topic, value, key=key)

    async def value(self, key: str, timeout: Duration | None = None, *, default: Any = _REQUIRED) -> Any:
        """The latest value that the workflow has published under a key. It waits for the first.

        Args:
            key: What the workflow passes to `publish`.
            timeout: The longest to wait. The default is until the workflow ends.
            default: What to return in place of either error.

        Raises:
            NotFound: The workflow ended without publishing it.
            ResultTimeout: The time ran out.
        """
        reading = read_values(self._client._database, self.id, check_name("A published value's key", key))
        problem: ForkflowError = NotFound(f"Workflow {self.id!r} ended without publishing {key!r}.")
        try:
            async with aclosing(reading), within(timeout, f"Workflow {self.id!r} hasn't published {key!r} yet."):
                async for value in reading:
                    return value
        except ResultTimeout as timed_out:
            problem = timed_out
        if default is _REQUIRED:
            raise problem
        return default

    @overload
    def stream(
        self, name: str, *, after: int = 0, type: type[T], with_offsets: Literal[True]
    ) -> AsyncIterator[StreamItem[T]]: ...
    @overload
    def stream(
        self, name: str, *, after: int = 0, type: type[T], with_offsets: Literal[False] = False
    ) -> AsyncIterator[T]: ...
    @overload
    def stream(
        self, name: str, *, after: int = 0, type: object = ..., with_offsets: Literal[True]
    ) -> AsyncIterator[StreamItem[Any]]: ...
    @overload
    def stream(
        self, name: str, *, after: int = 0, type: object = ..., with_offsets: bool = False
    ) -> AsyncIterator[Any]: ...
    def stream(
        self, name: str, *, after: int = 0, type: object = Any, with_offsets: bool = False
    ) -> AsyncIterator[Any]:
        """The items emitted to a stream, as they are committed and until the workflow ends.

        Args:
            name: What the workflow passes to `emit`.
            after: Begin after the item with this offset, which came from this workflow or one that it was forked from.
            type: Check each item and rebuild it as this type.
            with_offsets: Yield each as a `StreamItem`, which has its offset and says which items it replaces.

        Raises:
            UnloadableValue: An item doesn't fit `type`. The message gives its offset.

        Example:
            ```python
            async for line in handle.stream("log", type=str):
                print(line)
            ```
        """
        codec = item_codec(check_name("A stream's name", name), type)
        after = check_integer("The offset in after=", after, least=0, most=2**63 - 1)
        return read_stream(self._client._database, self.id, name, after, codec, with_offsets)

    async def latest(self) -> "Handle[R]":
        """The fork at the end of this workflow's line of successors, or this workflow if it has none."""
        if (found := await latest(self._client._database, id=self.id)) is None:
            raise no_workflow(self.id)
        return Handle(self._client, found.id, self._definition if found.id == self.id else None, found.version)

    def _error(self, row: EndedRun) -> Exception:
        """Its traceback says which workflow failed, and whether that is old news."""
        step = f", at step {row.failed_step!r}" if row.failed_step else ""
        fork = f" It has since been forked as {row.forked_to!r}: see handle.latest()." if row.forked_to else ""
        return load_exception(row.error or "", f"in workflow {self.id!r}{step}.{fork}")

    def _load(self, row: EndedRun) -> Any:
        if self._definition:
            return self._definition.results.load(row.result)
        if definition := loaded.get((row.workflow, row.version)):
            with suppress(ForkflowError):
                return definition.results.load(row.result)
        return load_plain(row.result)
