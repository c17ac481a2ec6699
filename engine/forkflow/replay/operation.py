"""Anything that a workflow can call and have checkpointed: a step, a sleep, a child."""

from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from forkflow.model.checkpoint import Checkpoint
from forkflow.values.codec import load_plain

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall


class Operation(ABC):
    __slots__ = ()

    name: str
    kind: str | None = None
    once = False

    @abstractmethod
    def perform(self, call: "StepCall") -> Coroutine[Any, Any, Checkpoint]:
        """Carry on from `call.checkpoint`, if there is one, and return the final checkpoint once it is committed."""

    def load(self, stored: str, *, supplied: bool) -> Any:
        return load_plain(stored)

    def cancelled(self, call: "StepCall", *, had_ended: bool) -> None:  # noqa: B027
        """The workflow's code has cancelled the call, and will never see its result."""
