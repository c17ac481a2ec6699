"""Anything that a workflow can call and have checkpointed: a step, a sleep, a child."""

from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from forkflow.errors import ReplayMismatch
from forkflow.model.checkpoint import Checkpoint
from forkflow.model.stops import changed_call
from forkflow.values.codec import Codec, load_plain

if TYPE_CHECKING:
    from forkflow.replay.effect import Effect
    from forkflow.replay.step_call import StepCall


class Operation(ABC):
    name: str
    kind: str | None = None
    formerly: tuple[str, ...] = ()
    once = False  # it is an effect
    effect: "Effect"  # set by `effect_of`, which a call of an effect asks before it acts

    @abstractmethod
    def perform(self, call: "StepCall") -> Coroutine[Any, Any, Checkpoint]:
        """Carry on from `call.checkpoint`, if there is one, and return the checkpoint that ends an attempt."""

    @property
    def supplied_results(self) -> Codec | None:
        """Loads a result that comes from outside the workflow, if the call has an annotation."""
        return None

    def load(self, stored: str, *, supplied: bool) -> Any:
        return load_plain(stored)

    def cancelled(self, call: "StepCall", *, had_ended: bool) -> None:  # noqa: B027
        """The workflow's code has cancelled the call, and will never see its result."""

    def effect_of(self, call: "StepCall") -> "Effect | None":
        return None

    def mismatch(self, call: "StepCall", recorded: Checkpoint) -> ReplayMismatch | None:
        """Asked unless `recorded` plainly has this call's arguments."""
        may_trust = not recorded.may_hold_effects  # a child's result may stand for effects, which are another call's
        if recorded.digest in (None, call.digest) or (may_trust and recorded.seq < call.execution.claim.trusted_below):
            return None
        return changed_call(recorded, self.changed_arguments(recorded), "", may_trust=may_trust)

    async def explain(self, mismatch: ReplayMismatch, call: "StepCall", recorded: Checkpoint) -> None:  # noqa: B027
        """Add to the message what only the database knows."""

    def changed_arguments(self, recorded: Checkpoint) -> list[str]:
        return []
