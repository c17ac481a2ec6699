"""A tool's step holds what the tool returned, so that an operator can read it, filter by it and supply it.

Only where pydantic-ai records more, such as a request to try again, is its own envelope stored.
"""

from typing import Any

_ENVELOPE = "pydantic_ai"


def to_stored(outcome: dict[str, Any]) -> Any:
    is_plain = outcome["kind"] == "tool_return" and not any(outcome[key] for key in outcome.keys() - {"kind", "result"})
    return outcome["result"] if is_plain and not _is_envelope(outcome["result"]) else {_ENVELOPE: outcome}


def from_stored(stored: Any) -> Any:
    return stored[_ENVELOPE] if _is_envelope(stored) else {"kind": "tool_return", "result": stored}


def _is_envelope(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {_ENVELOPE}
