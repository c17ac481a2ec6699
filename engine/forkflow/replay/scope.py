"""Where the running code is: in a branch of a workflow, in a step, or outside."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

from forkflow.errors import ForkflowError
from forkflow.replay.checkpoint import CallId

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution
    from forkflow.replay.step_call import StepCall

_TASK = "\0"  # starts the name under which tasks are counted; no step's name holds it


class Branch:
    """One asyncio task of a workflow. Its path and its counters give each call an identity."""

    __slots__ = ("_counts", "execution", "handling", "is_alive", "last_call", "path", "places", "within")

    def __init__(
        self,
        execution: "Execution",
        path: str = "",
        within: str | None = None,
        handling: BaseException | None = None,
    ) -> None:
        self.execution = execution
        self.path = path
        self.within = within
        self.handling = handling  # the exception in whose handler it was spawned
        self.is_alive = True
        self.last_call: CallId | None = None
        self.places: dict[int, int] = {}  # see branching.py
        self._counts: dict[str, int] = {}

    def identify(self, name: str) -> CallId:
        count = self._counts.get(name, 0)
        self._counts[name] = count + 1
        return self.path, name, count

    def spawn(self, tag: str, position: int, handling: BaseException | None) -> "Branch":
        """A child, labelled by its order among the children with the same `tag`."""
        label = f"{tag}{self.identify(_TASK + tag)[2] + 1}"
        return Branch(
            self.execution,
            f"{self.path}.{label}" if self.path else label,
            f"{self.within}/{label}@{position}" if self.within else f"{label}@{position}",
            handling,
        )

    def has_spawned(self, tag: str) -> bool:
        return _TASK + tag in self._counts


scope: "ContextVar[Branch | StepCall | None]" = ContextVar("forkflow_scope", default=None)


class Current:
    """The workflow, and perhaps the step, that is running."""

    def __init__(self, execution: "Execution", call: "StepCall | None") -> None:
        self._call = call
        self.workflow_id = execution.claim.id
        self.first_id = execution.first_id  # the same in its forks
        self.workflow = execution.claim.workflow
        self.version = execution.host.version
        self.step = call.operation.name if call else None
        self.attempt = call.attempt if call else None

    @property
    def idempotency_key(self) -> str:
        """The same across retries, crashes and forks for this call with these arguments."""
        if self._call is None:
            raise ForkflowError("Only a step has an idempotency key. Read it inside the step that needs it.")
        return self._call.idempotency_key()


def current() -> Current:
    place = scope.get()
    if place is None:
        raise ForkflowError("forkflow.current() works only inside a workflow or step that a worker is running.")
    return Current(place.execution, None if isinstance(place, Branch) else place)


def log_context() -> dict[str, str]:
    """The fields that say which workflow and step a log line comes from. Outside a workflow there are none."""
    if scope.get() is None:
        return {}
    now = current()
    fields = {"workflow_id": now.workflow_id, "workflow": now.workflow, "version": now.version}
    return fields if now.step is None else fields | {"step": now.step}
