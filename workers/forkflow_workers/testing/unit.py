"""For unit tests of steps, which need no database."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, TypedDict, Unpack

from forkflow.errors import InvalidArgument, suggest
from forkflow.model.direct import stand_in, standing_in


class Fields(TypedDict, total=False):
    workflow_id: str
    workflow: str
    version: str
    key: str | None
    attributes: Mapping[str, Any]
    step: str
    attempt: int
    idempotency_key: str


def running_as(**fields: Unpack[Fields]) -> AbstractContextManager[None]:
    """In this `with` block, `forkflow.current()` gives these values to code that the test calls directly.

    Args:
        **fields: Any of `workflow_id`, `workflow`, `version`, `key`, `attributes`, `step`, `attempt` and
            `idempotency_key`.

    Raises:
        InvalidArgument: There is no such field.

    Example:
        ```python
        with running_as(attempt=2, idempotency_key="k1"):
            await charge(invoice)
        ```
    """
    for name in fields.keys() - Fields.__annotations__.keys():
        raise InvalidArgument(f"running_as has no field {name!r}. {suggest(name, Fields.__annotations__)}")
    return standing_in({"attempt": 1, **stand_in.get(), **fields})
