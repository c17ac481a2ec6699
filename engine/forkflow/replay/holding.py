"""Notes what a call that waits at a recovery's hold is about to be made with, for an operator to check."""

from typing import TYPE_CHECKING

from forkflow.model.checkpoint import NOTE, Checkpoint

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall


def note_held(call: "StepCall") -> None:
    execution, (task, _, occurrence) = call.execution, call.id
    id = (task, "\thold", occurrence)
    noted = execution.history.notes.get(id)
    if not execution.is_open or (noted and noted.digest == call.digest):
        return
    note = Checkpoint(execution.history.take_seq(), *id, NOTE, False, 0, None, None, "hold", digest=call.digest)
    if effect := call.operation.effect_of(call):  # as in the ledger, only an effect's arguments are stored
        note = note._replace(effect=effect.identity, value=effect.arguments)
    execution.record(note._replace(topic=call.id[1]))
