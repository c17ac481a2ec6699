"""Values field by field, and where two of them differ."""

from typing import Any, Final, NamedTuple

from forkflow import Masked, to_json
from forkflow_console.text.formats import shorten

ABSENT: Final[Any] = object()

_WIDTH, _LEAD = 120, 30


class Difference(NamedTuple):
    field: str  # empty for a value that has no fields
    before: str
    after: str


def fields_of(value: Any, path: str = "") -> dict[str, Any]:
    """By paths such as `invoice.lines.0.cents`."""
    if not (isinstance(value, dict | list | tuple) and value):
        return {path: value}
    found: dict[str, Any] = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        name = f'"{key}"' if "." in str(key) else str(key)  # or two fields could share a path
        found |= fields_of(item, f"{path}.{name}" if path else name)
    return found


def differs(before: Any, after: Any) -> bool:
    """1 differs from True and from 1.0. So does a secret from one that was stored anew, since neither can be read."""
    if isinstance(before, dict) and isinstance(after, dict):
        return before.keys() != after.keys() or any(differs(item, after[key]) for key, item in before.items())
    if isinstance(before, list) and isinstance(after, list):
        return len(before) != len(after) or any(map(differs, before, after))
    return before != after if isinstance(before, Masked) else repr(before) != repr(after)


def differences(before: Any, after: Any) -> list[Difference]:
    old, new = fields_of(before), fields_of(after)
    pairs = ((name, old.get(name, ABSENT), new.get(name, ABSENT)) for name in old | new)
    return [Difference(name, *_excerpts(was, now)) for name, was, now in pairs if differs(was, now)]


def _excerpts(*values: Any) -> list[str]:
    """Long values are shown from where they begin to differ."""
    texts = ["not given" if value is ABSENT else to_json(value) for value in values]
    first = next((at for at, pair in enumerate(zip(*texts, strict=False)) if pair[0] != pair[1]), min(map(len, texts)))
    start = first - _LEAD if max(map(len, texts)) > _WIDTH else 0
    return [shorten(f"…{text[start:]}" if start > 0 else text, _WIDTH) for text in texts]
