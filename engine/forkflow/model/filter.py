"""The one way to select workflows."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, TypeAlias

import orjson

from forkflow.errors import InvalidArgument, suggest
from forkflow.limits import check_moment, check_name, check_text
from forkflow.model.queue import Queue
from forkflow.model.rules import SkipReason, StepName, step_name
from forkflow.model.status import Status
from forkflow.model.step import Step
from forkflow.model.workflow import Workflow
from forkflow.values.codec import dump_plain
from forkflow.values.encryption import encrypts_all
from forkflow.values.secrets import holds_secret

Names: TypeAlias = str | Iterable[str] | None
Data: TypeAlias = Mapping[str, Any] | list[Mapping[str, Any]] | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Filter:
    """Matches the workflows that meet every field given. A field with several values matches any of them.

    Args:
        workflow: One or more workflows, or their names.
        status: One or more statuses, in any letter case.
        version: One or more versions.
        queue: One or more queues.
        key: One or more keys.
        ids: One or more ids.
        parent: The children of this workflow and of its forks.
        id_prefix: The start of the id, so forks match too.
        created_after: A datetime with a time zone. "After" includes that instant.
        created_before: Likewise.
        finished_after: Likewise.
        finished_before: Likewise.
        failed_step: One or more steps, or their names.
        error: In any letter case: the name of the error's class or of a base, part of its message, or `Class: message`.
            `<id>` and `<n>` stand for any word, as in the pattern of a `FailureGroup`.
        attributes: Matches by containment, as jsonb's `@>` does. A list in it matches a list that contains its items. A
            list of mappings matches if any of them does.
        input: Likewise, as in `{"customer": {"country": "DE"}}`.
        step_result: Likewise, in any successful call, as in `{"look_up_usage": {"country": "DE"}}`.
        superseded: Whether a fork has taken its place.
        unrecovered: True for what `Client.failures` shows: failures and cancelled forks that nothing has superseded.
        cause: One group of those, from its `FailureGroup.filter`.
        recovery: The members of this recovery.
        skip_reason: Those of its members that it skipped for one of these reasons.
        forked_in: The forks that this recovery made of its members and their failed children, without the children that
            those spawn anew.

    Raises:
        InvalidArgument: A field has a wrong value, or would search encrypted values.

    Example:
        ```python
        forkflow.Filter(workflow="bill", status="ERROR", input={"period": "2026-12"})
        ```
    """

    workflow: Workflow[..., Any] | Iterable[Workflow[..., Any]] | Names = None
    status: Names = None
    version: Names = None
    queue: Queue | Names = None
    key: Names = None
    ids: Names = None
    parent: str | None = None
    id_prefix: str | None = None
    created_after: datetime | None = None
    created_before: datetime | None = None
    finished_after: datetime | None = None
    finished_before: datetime | None = None
    failed_step: StepName | Iterable[StepName] | None = None
    error: str | type[BaseException] | None = None
    attributes: Data = None
    input: Data = None
    step_result: Data | Mapping[Step[..., Any], Any] = None
    superseded: bool | None = None
    unrecovered: bool | None = None
    cause: str | None = None
    recovery: str | None = None
    skip_reason: Names = None
    forked_in: str | None = None

    def __post_init__(self) -> None:
        for name, value in self._given().items():
            object.__setattr__(self, name, _CHECKS[name](f"Filter's {name}", value))
        if self.skip_reason is not None and self.recovery is None:
            raise InvalidArgument("A skip reason needs the id of the recovery that skipped them.")

    def conditions(self) -> dict[str, Any]:
        """The parameters of the conditions in the store's filter.sql."""
        return {
            name: dump_plain(value, name) if isinstance(value, dict | list) else value
            for name, value in self._given().items()
        }

    def describe(self) -> str:
        """As JSON, for the record."""
        return orjson.dumps(self.conditions()).decode()

    def __repr__(self) -> str:
        return f"Filter({', '.join(f'{name}={value!r:.200}' for name, value in self._given().items())})"

    def _given(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}


def check_filter(filter: object) -> Filter:
    if not isinstance(filter, Filter):
        raise InvalidArgument(
            f"Expected a forkflow.Filter, not {type(filter).__name__}. To select by id, use Filter(ids=[...])."
        )
    return filter


def _each(check: Callable[[str, Any], str]) -> Callable[[str, Any], tuple[str, ...]]:
    def check_each(what: str, value: object) -> tuple[str, ...]:
        many = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
        return tuple(check(what, item) for item in many)

    return check_each


def _name(what: str, value: object) -> str:
    return value.name if isinstance(value, Workflow | Step | Queue) else check_name(what, value)


def _one_of(choices: Iterable[str]) -> Callable[[str, Any], str]:
    spellings = {choice.casefold(): choice for choice in choices}

    def check(what: str, value: object) -> str:
        if (folded := check_name(what, value).casefold()) not in spellings:
            raise InvalidArgument(f"{what} can't be {value!r}. {suggest(folded, spellings)}")
        return spellings[folded]

    return check


def _error(what: str, value: object) -> str:
    if not (text := check_text(what, value.__name__ if isinstance(value, type) else value)):
        raise InvalidArgument(f"{what} can't be empty. To select every failure, use status='ERROR'.")
    return text


def _data(what: str, value: object) -> dict[str, Any] | list[dict[str, Any]]:
    return [_mapping(what, each) for each in value] if isinstance(value, list) and value else _mapping(what, value)


def _mapping(what: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidArgument(f"{what} must be a mapping, not {type(value).__name__}.")
    data = {
        step_name(key) if isinstance(key, Step) else check_text(f"A key of {what}", key): value[key] for key in value
    }
    if holds_secret(data):
        raise InvalidArgument(f"{what} has a secret, and encrypted values can't be searched.")
    dump_plain(data, what)
    return data


def _stored_data(what: str, value: object) -> dict[str, Any] | list[dict[str, Any]]:
    if encrypts_all():
        raise InvalidArgument(f"{what} can't be searched under FORKFLOW_ENCRYPT=all. Filter by attributes.")
    return _data(what, value)


def _flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidArgument(f"{what} must be True or False, not {value!r}.")
    return value


def _only_true(what: str, value: object) -> bool:
    if value is not True:
        raise InvalidArgument(f"{what} can only be True. Leave it out otherwise.")
    return value


def _cause(what: str, value: object) -> str:
    if not re.fullmatch("[0-9a-f]{16}", cause := check_text(what, value)):
        raise InvalidArgument(f"{what} must come from a group in the list of failures.")
    return cause


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("workflow", "version", "queue", "key", "ids", "failed_step"), _each(_name)),
    **dict.fromkeys(("created_after", "created_before", "finished_after", "finished_before"), check_moment),
    **dict.fromkeys(("input", "step_result"), _stored_data),
    "attributes": _data,
    **dict.fromkeys(("id_prefix", "parent", "recovery", "forked_in"), check_name),
    "status": _each(_one_of(Status)),
    "skip_reason": _each(_one_of(SkipReason)),
    "error": _error,
    "superseded": _flag,
    "unrecovered": _only_true,
    "cause": _cause,
}
