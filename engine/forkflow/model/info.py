"""What the client reports. Values are plain data here, so looking at a workflow needs none of its code."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from forkflow.errors import Remedy
from forkflow.model.status import EffectState, Status, StepStatus


@dataclass(frozen=True)
class ErrorInfo:
    """An error, as it was stored.

    Attributes:
        type: The name of its class.
        message: Its text.
        fields: Its attributes, as plain data.
        cause: The error that led to it.
        traceback: Where it was raised.
        remedies: The forks that would go on from it.
    """

    type: str
    message: str
    fields: dict[str, Any]
    cause: "ErrorInfo | None"
    traceback: str | None = field(repr=False)
    remedies: tuple[Remedy, ...] = ()

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


@dataclass(frozen=True)
class Folded:
    """Stands for a value that is longer than the caller's `fold`.

    Attributes:
        preview: The beginning of its JSON.
        size: Its length in bytes.
        fingerprint: What `Client.compare` tells two values apart by.
    """

    preview: str
    size: int
    fingerprint: str = field(default="", repr=False)


@dataclass(frozen=True)
class WorkflowInfo:
    """One workflow.

    Attributes:
        id: Its id.
        workflow: Its name.
        status: Its status.
        version: The version that it runs on.
        queue: Its queue.
        key: Its key in that queue.
        priority: Its priority.
        input: Its arguments by parameter name, unless they are `Folded`.
        result: What it returned.
        error: What it failed with.
        failed_step: The name of the step that failed.
        attributes: Its attributes.
        forked_from: For a fork, its source's id.
        forked_to: The id of the fork that superseded it.
        is_branch: Whether it is an experiment, made with `branch=True`.
        recovery: The id of the recovery that made it.
        forked_by: Who forked it.
        fork_reason: Why.
        fork_options: With which options.
        parent: For a child, its parent's id.
        wake_at: When its delay or wait ends.
        created_at: When it was enqueued.
        started_at: When it first ran.
        finished_at: When it ended.
        continued: How many times it has called `continue_as`.
        is_cleaning_up: Whether it was cancelled or has timed out, and is still live.
    """

    id: str
    workflow: str
    status: Status
    version: str | None
    queue: str
    key: str | None
    priority: int
    input: Any
    result: Any
    error: ErrorInfo | None
    failed_step: str | None
    attributes: dict[str, Any]
    forked_from: str | None
    forked_to: str | None
    is_branch: bool
    recovery: str | None
    forked_by: str | None
    fork_reason: str | None
    fork_options: dict[str, Any] | None
    parent: str | None
    wake_at: datetime | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    continued: int = 0
    is_cleaning_up: bool = False


@dataclass(frozen=True)
class StepInfo:
    """One call in a workflow's history. Sleeps, messages, children and the like are steps too.

    Attributes:
        position: Its place in the order that the steps ended, as `from_step` takes it.
        name: The step's name.
        kind: Whether it is a step, a sleep, a child and so on.
        topic: Its topic, key, stream or child's id.
        status: Its status.
        result: What it returned.
        error: What it failed with.
        inherited: Whether a fork took it over from its source.
        supplied: Whether an operator gave its result.
        once: Whether it is an effect.
        attempts: How many attempts it has had.
        branch: Which of the workflow's asyncio tasks called it.
        occurrence: Which call of this step it is, in that task.
        started_at: When it began.
        finished_at: When it ended.
    """

    position: int
    name: str
    kind: str
    topic: str | None
    status: StepStatus
    result: Any
    error: ErrorInfo | None
    inherited: bool
    supplied: bool
    once: bool
    attempts: int
    branch: str
    occurrence: int
    started_at: datetime
    finished_at: datetime | None


@dataclass(frozen=True)
class EffectInfo:
    """One effect in the ledger that a workflow shares with its forks, parents and children, which are its tree.

    Attributes:
        step: The step's name.
        state: What is known of it.
        identity: The values that identify it, by parameter or path.
        arguments: Its arguments, by parameter.
        result: What the step returned.
        idempotency_key: The key that the step was given.
        workflow_id: The workflow that last attempted it.
        root_id: The first workflow of its tree.
        is_claimed: False while no workflow that is current has asked for it.
        created_at: When it was first recorded.
        updated_at: When it last changed.
    """

    step: str
    state: EffectState
    identity: Any
    arguments: Any
    result: Any
    idempotency_key: str
    workflow_id: str
    root_id: str
    is_claimed: bool
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class MessageInfo:
    """A message that waits to be received: its `topic`, its `value`, and the time that it was `sent_at`."""

    topic: str
    value: Any
    sent_at: datetime


@dataclass(frozen=True)
class WorkerInfo:
    """One live worker.

    Attributes:
        id: Its number.
        version: Its app's version.
        workflows: The names of the workflows that it can run.
        queues: The queues that it takes work from, or None for all.
        process: Its `host:pid`.
        started_at: When it started.
        running: How many workflows it is running.
        problems: Why it isn't healthy, as of the last renewal of its lease.
    """

    id: int
    version: str
    workflows: list[str]
    queues: list[str] | None
    process: str
    started_at: datetime
    running: int
    problems: list[str]


@dataclass(frozen=True)
class Activity:
    """How many workflows `succeeded` and `failed` in the stretch of time that begins `at`."""

    at: datetime
    succeeded: int
    failed: int


@dataclass(frozen=True)
class Stranded:
    """The `count` of PENDING or WAITING runs of one `workflow`, `version` and `queue` that no live worker can run."""

    workflow: str
    version: str | None
    queue: str
    count: int


@dataclass(frozen=True)
class VersionInfo:
    """One version of the code.

    Attributes:
        name: What its `App` was given.
        introduced_at: When it was introduced.
        workers: How many live workers it has.
        is_current: Whether it is the current version.
        current_for: The names of the workflows whose starts go to it.
    """

    name: str
    introduced_at: datetime
    workers: int
    is_current: bool
    current_for: list[str]


@dataclass(frozen=True)
class MisfitGroup:
    """Live workflows that an upgrade left behind for one cause: their histories don't fit the new code.

    Attributes:
        workflow: Their name.
        version: The version that they stay on.
        target: The version that they don't fit.
        step: The step at which they don't.
        error: What replay raised.
        count: How many there are.
        sample_ids: The ids of a few.
    """

    workflow: str
    version: str
    target: str
    step: str | None
    error: str
    count: int
    sample_ids: list[str]
