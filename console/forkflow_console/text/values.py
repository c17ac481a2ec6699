"""Values as people type them."""

import re
from collections.abc import Iterable
from itertools import islice, product
from typing import Any

from forkflow import InvalidArgument, from_json, to_json

_MOST_SPELLINGS = 64
_SECOND_PAIR = re.compile(r"[\s,;]+([^\W\d][\w.]*)\s*=")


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


def parse_overrides(texts: Iterable[str]) -> dict[str, Any]:
    """Likewise, but `customer.country=DE` stays one key, which a fork reads as that field alone."""
    merged: dict[str, Any] = {}
    for text in texts:
        if text.lstrip().startswith("{"):
            _merge(merged, from_json(text))
            continue
        path, spelling = _pair(text)
        if not spelling.startswith(("{", "[", '"')) and (second := _SECOND_PAIR.search(spelling)):
            raise InvalidArgument(
                f"{text[:60]!r} looks like two pairs. Give {second[1]} by itself, or put text with = in quotes."
            )
        _merge(merged, {path: parse_value(spelling)})
    return merged


def parse_contents(texts: list[str]) -> Any:
    """For a filter: a mapping, or a list of those that it may mean. `customer=1234` may be a number or text."""
    if len(texts) == 1 and texts[0].lstrip().startswith("["):
        return from_json(texts[0])
    choices = [parse_mapping(each) for each in islice(product(*map(_spellings, texts)), _MOST_SPELLINGS + 1)]
    if len(choices) > _MOST_SPELLINGS:
        raise InvalidArgument("There are too many numbers that may be text. Write them as one JSON object.")
    return choices if len(choices) > 1 else choices[0]


def _spellings(text: str) -> list[str]:
    if text.lstrip().startswith("{"):
        return [text]
    path, spelling = _pair(text)
    if spelling.startswith(("{", "[", '"')):
        return [f"{path}={spelling}"]
    literal = re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?|true|false|null", spelling.lower())
    value = [to_json(from_json(literal[0]))] if literal else []
    return [f"{path}={each}" for each in (*value, to_json(spelling))]


def _pair(text: str) -> tuple[str, str]:
    path, equals, spelling = text.partition("=")
    if not equals or not all(path.strip().split(".")):
        raise InvalidArgument(f"{text[:60]!r} should be name=value or a JSON object.")
    return path.strip(), spelling.strip()


def _assignment(text: str) -> Any:
    value = parse_value(text.partition("=")[2])
    for name in reversed(_pair(text)[0].split(".")):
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
