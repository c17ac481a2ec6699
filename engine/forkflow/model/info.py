"""What the client reports. Values are plain data here, so looking at a workflow needs none of its code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any, TypeVar

import orjson

from forkflow.errors import MissingKey, Remedy
from forkflow.model.status import EffectState, Status, StepStatus
from forkflow.values.codec import UNREADABLE, load_plain
from forkflow.values.encryption import for_looking
from forkflow.values.exceptions import load_fields, load_remedies
from forkflow.values.tags import Tree


@dataclass(frozen=True)
class ErrorInfo:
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
    """Stands for a value that is longer than the caller's `fold`."""

    preview: str  # the beginning of its JSON
    size: int  # in bytes
    fingerprint: str = field(default="", repr=False)


@dataclass(frozen=True)
class WorkflowInfo:
    id: str
    workflow: str
    status: Status
    version: str | None
    queue: str
    key: str | None
    priority: int
    input: Any  # a dict by parameter name, unless it is Folded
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
    continued: int = 0  # how many times it has called continue_as
    is_cleaning_up: bool = False  # it was cancelled or has timed out, and is still live


@dataclass(frozen=True)
class StepInfo:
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
    """One row of a tree's ledger."""

    step: str
    state: EffectState
    identity: Any  # the values that identify it, by parameter or path
    arguments: Any  # by parameter
    result: Any
    idempotency_key: str
    workflow_id: str  # that last attempted it
    root_id: str  # the first workflow of its tree
    is_claimed: bool  # False while no workflow that is current has asked for it
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class MessageInfo:
    topic: str
    value: Any
    sent_at: datetime


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    version: str
    workflows: list[str]
    queues: list[str] | None  # None for every queue
    process: str  # host:pid
    started_at: datetime
    running: int
    problems: list[str]  # why it isn't healthy, as of the last renewal of its lease


@dataclass(frozen=True)
class Activity:
    """The workflows that ended in the stretch of time that begins `at`."""

    at: datetime
    succeeded: int
    failed: int


@dataclass(frozen=True)
class Stranded:
    """PENDING or WAITING workflows that no live worker can run."""

    workflow: str
    version: str | None
    queue: str
    count: int


@dataclass(frozen=True)
class VersionInfo:
    name: str
    introduced_at: datetime
    workers: int  # that are live
    is_current: bool
    current_for: list[str]  # the workflows whose starts go to it


@dataclass(frozen=True)
class MisfitGroup:
    """Live workflows that stayed on `version`, because their histories don't fit the code of `target`."""

    workflow: str
    version: str
    target: str
    step: str | None
    error: str
    count: int
    sample_ids: list[str]


Info = TypeVar("Info", WorkflowInfo, StepInfo)

_READERS = {cls: itemgetter(*cls.__match_args__) for cls in (WorkflowInfo, StepInfo)}
_STATUSES = {each.name: each for each in Status}


def workflow_info(row: Mapping[str, Any]) -> WorkflowInfo:
    info, fields = _build(WorkflowInfo, row)
    fields["status"] = _STATUSES[fields["status"]]
    fields["input"] = plain_value(fields["input"])
    fields["attributes"] = (fields["attributes"] and plain_value(fields["attributes"])) or {}
    fields["fork_options"] = fields["fork_options"] and plain_value(fields["fork_options"])
    return info


def step_info(row: Mapping[str, Any]) -> StepInfo:
    info, fields = _build(StepInfo, row)
    fields["status"] = StepStatus[fields["status"]]
    return info


def effect_info(row: Mapping[str, Any]) -> EffectInfo:
    values = {name: plain_value(row[name]) for name in ("identity", "arguments", "result")}
    return EffectInfo(**{**row, **values, "state": EffectState[row["state"]]})


def message_info(row: Mapping[str, Any]) -> MessageInfo:
    return MessageInfo(row["topic"], plain_value(row["value"]), row["sent_at"])


def _build(cls: type[Info], row: Mapping[str, Any]) -> tuple[Info, dict[str, Any]]:
    """The record, and its fields to finish. A frozen class's own constructor would double the time of a listing."""
    info = object.__new__(cls)
    fields = info.__dict__
    fields.update(zip(cls.__match_args__, _READERS[cls](row), strict=True))
    fields["result"] = fields["result"] and plain_value(fields["result"])
    fields["error"] = fields["error"] and _error_info(orjson.loads(for_looking(fields["error"])))
    return info, fields


def plain_value(text: str | None) -> Any:
    """Looking never fails: text that can't be read, say for a time zone that this host lacks, stays text."""
    if text and text[0] == "~":
        size, fingerprint, preview = text[1:].split(" ", 2)
        return Folded(preview, int(size), fingerprint)
    try:
        return None if text is None else load_plain(for_looking(text))
    except (*UNREADABLE, MissingKey):
        return text


def plain_error(text: str) -> ErrorInfo:
    return _error_info(orjson.loads(for_looking(text)))


def _error_info(tree: Tree) -> ErrorInfo:
    cause = _error_info(tree["cause"]) if "cause" in tree else None
    remedies = load_remedies(tree.get("remedies", ()))
    return ErrorInfo(tree["type"], tree["message"], load_fields(tree), cause, tree.get("traceback"), remedies)
