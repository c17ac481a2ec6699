"""A fork's options from text fields."""

import re
from typing import Any

from forkflow import InvalidArgument
from forkflow_console.text.fields import Fields, Reader, one, parse_flag, parse_integer, read_fields
from forkflow_console.text.times import parse_duration, parse_rate
from forkflow_console.text.values import parse_mapping


def _step(text: str) -> str | int:
    return int(text) if re.fullmatch("-?[0-9]{1,12}", text) else text


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise InvalidArgument(f"{text!r} isn't a share. Write it like 5% or 0.05.") from None


def by_step(results: dict[str, Any]) -> dict[str | int, Any]:
    """JSON's keys are all text, and digits among them mean positions."""
    return {_step(step): value for step, value in results.items()}


_READERS: dict[str, Reader] = {
    "from_step": one(_step),
    **dict.fromkeys(("version", "reason", "by", "hold_before"), one(str)),
    **dict.fromkeys(("rerun", "discard"), list),
    **dict.fromkeys(("every_call", "trust_checkpoints", "branch", "cancel"), one(parse_flag)),
    "results": lambda texts: by_step(parse_mapping(texts)),
    "input": parse_mapping,
    "canary": one(parse_integer),
    "canary_timeout": one(parse_duration),
    "max_failure_rate": one(_share),
    "rate": one(parse_rate),
}
FORK_FIELDS = tuple(_READERS)


def fork_options_from_fields(fields: Fields) -> dict[str, Any]:
    """Keyword arguments for `fork`, `fork_many` or `plan_fork`. Digits name a step by its position.

    `results` and `input` are read as they are for one workflow.
    """
    return read_fields(fields, _READERS)
