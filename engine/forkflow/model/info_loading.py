"""Turns stored rows and values into what the client reports."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any, TypeVar

import orjson

from forkflow.errors import MissingKey
from forkflow.model.info import EffectInfo, ErrorInfo, Folded, MessageInfo, StepInfo, WorkflowInfo
from forkflow.model.status import EffectState, Status, StepStatus
from forkflow.values.codec import UNREADABLE, load_plain
from forkflow.values.encryption import for_looking
from forkflow.values.exceptions import load_fields, load_remedies
from forkflow.values.tags import Tree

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
    fields["error"] = fields["error"] and plain_error(fields["error"])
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
