"""What the forms call each field, so that a refusal can point at the control by the name that it has on the page."""

from forkflow import ForkflowError
from forkflow_console.text import FieldError

LABELS = {
    "id_prefix": "Id begins with",
    "key": "Queue key",
    "superseded": "Has a successor",
    "input": "Input",
    "step_result": "Step result",
    "fork.from_step": "Start again from",
    "fork.version": "On version",
    "fork.cancel": "Cancel it first, if it is live",
    "fork.every_call": "Cut at every call of the step to start from",
    "fork.trust_checkpoints": "Reuse results whose arguments changed",
    "fork.branch": "Make a side experiment",
    "fork.rerun": "Let these run again, even if marked once",
    "fork.undone": "These were undone, so do them again",
    "fork.rerun_doubts": "No call of these that is in doubt took effect",
    "fork.undone_all": "Every call of these was undone",
    "fork.discard": "These followed the failure, and undid nothing",
    "fork.allow_new": "Let these make new effects beside unclaimed ones",
    "fork.new_queue": "Another queue",
    "fork.new_timeout": "Another timeout",
    "fork.new_priority": "Another priority",
    "fork.results": "Supply a step's result",
    "fork.input": "Correct the input",
    "fork.max_failure_rate": "Pause above",
    "fork.reason": "Reason, for the record",
    "export": "The export",
    "match": "That column holds",
    "where": "Rows that took effect",
    "result": "Column with the result",
}


def label_of(field: str) -> str:
    return LABELS.get(field) or field.removeprefix("fork.").replace("_", " ").capitalize()


def in_words(error: ForkflowError) -> str:
    return f"{label_of(error.field)}: {error.complaint}" if isinstance(error, FieldError) else error.problem
