"""Runs middleware around starts."""

from collections.abc import Sequence
from typing import Any, Self

from forkflow.model.call import Call
from forkflow.model.middleware import Wrappers
from forkflow.model.start import Start
from forkflow.model.wrapping import EnteredStart
from forkflow.tracing import Tracing


def wrappers_of(call: Call[Any], tracing: Tracing | None) -> Wrappers:
    """On a client, which knows a workflow's app only if it has the code."""
    own = call.definition.middleware.start if call.definition else []
    return [tracing.start, *own] if tracing else own


class EnteredBatches:
    """Starts whose middleware is at its `yield`. Any that are left after the `with` block get that block's error."""

    def __init__(self) -> None:
        self._entered: dict[int, EnteredStart] = {}  # by the identity of the start

    def enter(self, wrappers: Wrappers, start: Start) -> Start:
        """Returns what to insert, or raises the middleware's refusal."""
        entered = EnteredStart(wrappers, start, is_in_batch=True)
        self._entered[id(entered.start)] = entered
        return entered.start

    def leave(self, batch: Sequence[Start], outcomes: Sequence[str | Exception]) -> None:
        for start, outcome in zip(batch, outcomes, strict=True) if self._entered else ():
            if entered := self._entered.pop(id(start), None):
                entered.leave(None if isinstance(outcome, str) else outcome)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        while self._entered:
            self._entered.popitem()[1].leave(error)
