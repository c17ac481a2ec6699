"""Values as people type them."""

from collections.abc import Iterable
from typing import Any

from forkflow import InvalidArgument, from_json, to_json


def parse_value(text: str) -> Any:
    """JSON or plain text. What would lose its spelling as a number, such as 007, 1e5 or 12.50, stays text."""
    if text.lstrip().startswith(("{", "[", '"')):
        return from_json(text)
    try:
        value = from_json(text)
    except InvalidArgument:
        return text
    return value if to_json(value) == text else text


def parse_mapping(texts: Iterable[str]) -> dict[str, Any]:
    """Merges JSON objects and assignments such as `country=DE` or `customer.country=DE`."""
    merged: dict[str, Any] = {}
    for text in texts:
        _merge(merged, from_json(text) if text.lstrip().startswith("{") else _assignment(text))
    return merged


def _assignment(text: str) -> Any:
    path, equals, spelling = text.partition("=")
    if not equals or not all(names := path.split(".")):
        raise InvalidArgument(f"{text[:60]!r} should be name=value or a JSON object.")
    value = parse_value(spelling)
    for name in reversed(names):
        value = {name: value}
    return value


def _merge(into: dict[str, Any], addition: object) -> None:
    if not isinstance(addition, dict):
        raise InvalidArgument(f"Expected a JSON object of names and values, not a {type(addition).__name__}.")
    for name, value in addition.items():
        if name not in into:
            into[name] = value
        elif isinstance(into[name], dict) and isinstance(value, dict):
            _merge(into[name], value)
        else:
            raise InvalidArgument(f"{name!r} is given twice.")
