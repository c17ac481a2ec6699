"""A fork's options from text fields, and back."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from forkflow import InvalidArgument, Remedy, to_json
from forkflow_console.text.fields import Fields, Reader, one, parse_flag, parse_integer, read_fields
from forkflow_console.text.times import parse_positive_duration, parse_rate
from forkflow_console.text.values import parse_overrides


def _step(text: str) -> str | int:
    return _whole_number(text, least=0) if re.fullmatch("-?[0-9]{1,12}", text) else text


def _whole_number(text: str, *, least: int) -> int:
    if not least <= (number := parse_integer(text)) < 2**31:
        raise InvalidArgument(f"It must be a whole number from {least:,} to {2**31 - 1:,}, not {number}.")
    return number


def _share(text: str) -> float:
    """As a share, a bare 1 would never be exceeded. So from 1 up, a number is a percentage."""
    if found := re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*(%?)\s*", text):
        share = float(Decimal(found[1]) / (100 if found[2] or Decimal(found[1]) >= 1 else 1))
        if share <= 1:
            return share
    raise InvalidArgument(f"{text!r} isn't a percentage from 0% to 100%. Write it like 5% or 0.5%.")


def by_step(results: dict[str, Any]) -> dict[str | int, Any]:
    """JSON's keys are all text, and digits among them mean positions."""
    return {_step(step): value for step, value in results.items()}


def is_assignable(step: str) -> bool:
    """Whether `step=value` would be read as a result for this step."""
    return not re.search(r"[.=]|^\s*\{", step)


def blank_result(step: str) -> str:
    """What a field holds until its result is filled in."""
    return f"{step}=" if is_assignable(step) else f"{{{json.dumps(step)}: }}"


def _results(texts: list[str]) -> dict[str | int, Any]:
    if any(re.fullmatch(r"[^=]*=\s*|\s*\{.*:\s*\}\s*", text) for text in texts):
        raise InvalidArgument('A result is blank. Fill it in, or write "" for empty text.')
    return by_step(parse_overrides(texts))


_READERS: dict[str, Reader] = {
    "from_step": one(_step),
    **dict.fromkeys(("version", "reason", "by", "hold_before"), one(str)),
    **dict.fromkeys(("rerun", "rerun_doubts", "undone_all", "discard", "allow_new"), list),
    "undone": lambda texts: list(map(_step, texts)),
    **dict.fromkeys(("every_call", "trust_checkpoints", "branch", "cancel"), one(parse_flag)),
    "new_queue": one(str),
    "new_timeout": one(parse_positive_duration),
    "new_priority": one(parse_integer),
    "results": _results,
    "input": parse_overrides,
    "canary": one(partial(_whole_number, least=1)),
    "canary_timeout": one(parse_positive_duration),
    "max_failure_rate": one(_share),
    "rate": one(parse_rate),
}
_NEW = "new_"  # tells these from the filter's queue, and from how long a command waits
FORK_FIELDS = tuple(_READERS)
CONTROL_FIELDS = ("canary", "canary_timeout", "max_failure_rate", "rate", "hold_before")  # these don't change the cut


def fork_options_from_fields(fields: Fields) -> dict[str, Any]:
    """Keyword arguments for `fork`, `fork_many` or `plan_fork`. Digits name a step by its position.

    `results` and `input` are read as they are for one workflow.
    """
    return {name.removeprefix(_NEW): value for name, value in read_fields(fields, _READERS).items()}


def fork_options_to_fields(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A remedy's options, without results that are still to be filled in and parameters that are to be removed."""
    fields = []
    for name, value in options.items():
        if _NEW + name in _READERS:
            fields.append((_NEW + name, f"{value:f}s" if isinstance(value, float) else str(value)))
        elif isinstance(value, dict):
            known = {str(key): item for key, item in value.items() if item is not ...}
            fields += [(name, to_json(known))] if known else []
        elif value is not None and value is not False:
            fields += [(name, "true" if each is True else str(each)) for each in _several(value)]
    return fields


def blanks(options: Mapping[str, Any], name: str) -> list[str]:
    """The keys that are `...` in `results` or `input`."""
    return [str(key) for key, item in (options.get(name) or {}).items() if item is ...]


def suits_many(remedy: Remedy) -> bool:
    """One result or position can't be assumed to be right for every member of a recovery."""
    positions = [each for each in _several(remedy.options.get("undone")) if isinstance(each, int)]
    cut = remedy.options.get("from_step")
    return not (remedy.workflow_id or blanks(remedy.options, "results") or positions or (isinstance(cut, int) and cut))


def _several(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
