"""Makes a typed function of a named statement, so that no other package sees SQL or a raw row."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import wraps
from itertools import repeat
from operator import call, itemgetter
from types import GenericAlias, NoneType, UnionType
from typing import Any, Protocol, TypeAlias, TypeVar, cast, get_args

from forkflow.model.info import EffectInfo, MessageInfo, StepInfo, WorkflowInfo
from forkflow.model.info_loading import effect_info, message_info, step_info, workflow_info
from forkflow.store.statements import RECORDS

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])
Conditions: TypeAlias = Mapping[str, Any]  # of a filter: the values by field

QUERIES: dict[str, Callable[..., Any]] = {}

_LOADERS: dict[type, Callable[[Any], Any]] = {
    WorkflowInfo: workflow_info,
    StepInfo: step_info,
    EffectInfo: effect_info,
    MessageInfo: message_info,
}


class Store(Protocol):
    """Where a query runs: the pool, one connection, or a user's transaction."""

    async def fetch(self, name: str, where: Conditions | None = None, /, **parameters: Any) -> Sequence[Any]: ...


def query(function: Function) -> Function:
    """The function's name is the statement's, and its keywords are the parameters, with a filter as `where`.

    It returns None, one row, `row | None` or `list[row]`. A row is a record, whose fields are read from the columns
    of the same names, or else the value of the only column.
    """
    name, returns = function.__name__, function.__annotations__["return"]
    for hint in function.__annotations__.values():
        RECORDS.update({each.__name__: each for each in (hint, *get_args(hint)) if is_record(each)})
    is_list, is_optional = isinstance(returns, GenericAlias), isinstance(returns, UnionType | None)
    read = _reader(row_type(function))

    @wraps(function)
    async def run(store: Store, /, *, where: Conditions | None = None, **parameters: Any) -> Any:
        rows = await store.fetch(name, where, **parameters)
        if is_list:
            return list(map(read, rows))
        return None if is_optional and not (rows and returns) else read(rows[0])

    QUERIES[name] = function
    return cast(Function, run)


def row_type(function: Callable[..., Any]) -> Any:
    returns = function.__annotations__["return"] or NoneType
    return get_args(returns)[0] if isinstance(returns, GenericAlias | UnionType) else returns


def is_record(hint: Any) -> bool:
    return isinstance(hint, type) and (hasattr(hint, "_fields") or is_dataclass(hint))


def _reader(cls: Any) -> Callable[[Any], Any]:
    if cls in _LOADERS:
        return _LOADERS[cls]
    if not is_record(cls):
        return itemgetter(0)
    # A field that is itself a record is read from the same row.
    fields = {
        name: _reader(hint) if is_record(hint) else itemgetter(name) for name, hint in cls.__annotations__.items()
    }
    if not hasattr(cls, "_fields"):
        return lambda row: cls(**{name: read(row) for name, read in fields.items()})
    if len(fields) == 1 or any(map(is_record, cls.__annotations__.values())):
        return lambda row: tuple.__new__(cls, map(call, fields.values(), repeat(row)))
    columns = itemgetter(*cls._fields)
    return lambda row: tuple.__new__(cls, columns(row))
