"""What failures have in common, once the ids and numbers in their messages are folded away."""

import re

import orjson

from forkflow.values.digest import digest

_VARIABLE = re.compile(r"[\w.+-]+@[\w.-]*\w|[\w~-]*\d(?:[\w~-]|[.,:](?=\w))*")
_NUMBER = re.compile(r"-?\d[\d.,:]*")
_LONGEST = 300


def pattern_of(message: str) -> str:
    return _VARIABLE.sub(lambda found: "<n>" if _NUMBER.fullmatch(found[0]) else "<id>", message[:_LONGEST])


def describe_cause(stored_error: str, workflow_id: str = "") -> tuple[str, str]:
    """The error's type and pattern. A group is described by its first member."""
    tree = orjson.loads(stored_error)
    while tree.get("exceptions"):
        tree = tree["exceptions"][0]
    # The engine's own errors quote users' values only after their first line.
    message = tree["message"].partition("\n")[0] if "remedies" in tree else tree["message"]
    return tree["type"], pattern_of(message.replace(repr(workflow_id), "'id0'"))


def cause_of(stored_error: str, failed_step: str | None, workflow_id: str = "") -> int:
    """Stored with each failure, so that triage groups by an integer."""
    return digest([failed_step, *describe_cause(stored_error, workflow_id)])
