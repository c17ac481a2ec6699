"""What an execution needs from the worker that runs it."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from forkflow.model.checkpoint import Checkpoint, Claim
from forkflow.model.connections import Lend
from forkflow.model.exposed import Exposed
from forkflow.model.ledger import Answer, LedgerChange, Question, Undoable
from forkflow.model.middleware import Chain
from forkflow.model.resources import Resources
from forkflow.model.step import Step
from forkflow.model.workflow import Workflow

if TYPE_CHECKING:
    from forkflow.model.start import Start
    from forkflow.model.step import Step
    from forkflow.replay.execution import Execution
    from forkflow.replay.step_call import StepCall
    from forkflow.replay.threads import Job
    from forkflow.replay.waits import Waits


class Clock:
    """The database's clock, as last read. It lies between `earliest()` and `latest()`."""

    def __init__(self, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._least_offset = self._most_offset = 0.0

    def set(self, reading: float, asked_at: float) -> None:
        self._least_offset, self._most_offset = reading - self._monotonic(), reading - asked_at

    def earliest(self) -> float:
        return self._monotonic() + self._least_offset

    def latest(self) -> float:
        return self._monotonic() + self._most_offset


class ChildDoubt(NamedTuple):
    """An effect in a child, or further down, whose outcome is unknown."""

    step: str
    workflow_id: str


class ChildFailure(NamedTuple):
    is_forked: bool  # since it was seen to fail, so the parent should go on waiting
    doubt: ChildDoubt | None


class Children(Protocol):
    def spawn(self, execution: "Execution", start: "Start") -> "asyncio.Future[str]":
        """Resolves to the child's id once it exists."""

    def cancel(self, parent: Claim, id: str, as_of: float | None) -> "asyncio.Future[Any]":
        """Ask a child to stop, unless it was forked after `as_of`. A workflow that was only joined is left alone."""

    def is_cleaning_up(self, parent: Claim, id: str) -> "asyncio.Future[bool]":
        """Whether the child, or a descendant, has been asked to stop and is still live."""

    def stop(self, parent: Claim, reason: str) -> "asyncio.Future[Any]":
        """Record that this workflow is stopping, and ask all its descendants to."""

    async def stop_reason(self, parent: Claim) -> str | None: ...

    def take_failure(self, parent: Claim, id: str) -> "asyncio.Future[ChildFailure]":
        """The parent is about to see that its child didn't succeed, so recoveries leave that child alone."""

    def abandon(self, parent: Claim, id: str) -> "asyncio.Future[ChildDoubt | None]":
        """Release the effects of a child whose result the parent will never receive."""


class Ledger(Protocol):
    once_per_steps: str

    def ask(self, question: Question) -> Awaitable[Answer]: ...

    def release(self, lineage: int, call: int, seq: int) -> Awaitable[object]:
        """The entry of this call, unless a checkpoint after `seq` has claimed it."""

    def claim(self, change: LedgerChange) -> Awaitable[object]: ...

    def is_tree_busy(self, claim: Claim, until: float) -> Awaitable[bool]:
        """Whether any other workflow of its tree can go on just now."""

    def undoable(self, claim: Claim, steps: Sequence[str], *, own_after: int | None) -> Awaitable[list[Undoable]]:
        """The effects of its lineage after a seq or, for None, those of the rest of its tree."""

    def child_containing(self, claim: Claim, lineage: int) -> Awaitable[int | None]:
        """The spawn id of its child that is this lineage, or an ancestor of it."""

    def earlier_calls(self, claim: Claim) -> Awaitable[Container[tuple[str, int | None]]]:
        """The tasks and digests of the calls that a fork's ancestors made."""


class Memory(Protocol):
    """The worker's budget for large values."""

    @property
    def expected(self) -> Container[str]:
        """The steps whose results have lately been large."""

    async def reserve(self, call: "StepCall") -> None:
        """Return once there is room for its workflow's history, and for the result that is expected."""

    def count(self, call: "StepCall", size: int) -> bool:
        """Note the size of a result. Returns False if it must be set aside."""

    def set_aside(self, call: "StepCall", stored: str) -> Awaitable[str]:
        """Move a result out of memory at once, and give it back when there is room."""


class Runners(Protocol):
    """The threads and processes for steps that don't run on the event loop."""

    async def reserve(self, call: "StepCall", step: "Step[..., Any]") -> None:
        """Return once one is kept for this call, until `release`."""

    def release(self, call: "StepCall") -> None:
        """This may be repeated. A process that is still in its attempt is killed."""

    def start(self, call: "StepCall", step: "Step[..., Any]", work: "partial[Any]") -> "Job": ...

    def abandon(self, call: "StepCall", job: "Job") -> None: ...

    async def outlast(self, call: "StepCall", patience: float | None = None) -> bool:
        """Wait for an abandoned attempt of this call to end. Returns whether none runs any more."""


class Transactions(Protocol):
    async def run(
        self,
        execution: "Execution",
        step: Step[..., Any],
        work: Callable[[Lend], Awaitable[tuple[Checkpoint, LedgerChange]]],
    ) -> Checkpoint | None:
        """Commit what `work` does on a connection together with what it returns. None if the ledger refused that."""


class Host(Protocol):
    middleware: Chain
    loop: asyncio.AbstractEventLoop
    version: str
    workflows: Mapping[str, Workflow[..., Any]]
    clock: Clock
    resources: Resources
    lingering: set["Execution"]  # idle, but not yet unloaded

    @property
    def children(self) -> Children: ...

    @property
    def memory(self) -> Memory: ...

    @property
    def runners(self) -> Runners: ...

    @property
    def transactions(self) -> Transactions: ...

    @property
    def ledger(self) -> Ledger: ...

    @property
    def worker(self) -> int | None: ...

    async def is_worker_live(self, worker: int) -> bool: ...

    async def load(self, execution: "Execution") -> Claim:
        """The whole claim of a large workflow, once there is memory for it."""

    def write(
        self, run: int, token: int, checkpoint: Checkpoint, change: LedgerChange | None, /
    ) -> "asyncio.Future[bool | None]":
        """Resolves on commit, or to True if the change was refused. Commits keep the order of these calls."""

    def is_over(self, execution: "Execution") -> None: ...

    def has_lease(self) -> bool: ...

    def regain_lease(self) -> Awaitable[None]: ...

    def has_room_to_linger(self) -> bool: ...

    def in_line(self, execution: "Execution") -> AbstractContextManager[None]:
        """While it waits for memory or a process, it holds no slot."""

    def look(self, waits: "Waits") -> None:
        """Fetch the news that `waits` wants, now and whenever its run is signalled."""

    async def set_attributes(self, claim: Claim, changes: str) -> str | None:
        """Returns them all, as stored."""

    async def salt(self, root: int) -> str:
        """That of a tree, which is made when it is first asked for."""

    async def encrypt(self, exposed: Exposed) -> None:
        """Encrypt it wherever it is stored."""

    async def send(self, id: str, topic: str, stored: str, key: str) -> bool: ...
