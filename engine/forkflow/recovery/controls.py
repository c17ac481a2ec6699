"""How carefully a recovery goes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from forkflow.errors import InvalidArgument
from forkflow.forks.request import ForkOptions
from forkflow.limits import Duration, check_integer, seconds
from forkflow.model.queue import RateLike, as_rate
from forkflow.model.rules import StepName, step_name

_CANARY_FAILURE_RATE = 0.05
_CANARY_SECONDS = 600.0


class ControlOptions(TypedDict, total=False):
    canary: int | None
    canary_timeout: Duration | None
    max_failure_rate: float | None
    rate: RateLike | None
    hold_before: StepName | None


class RecoveryOptions(ForkOptions, ControlOptions, total=False):
    """The options of `fork_many`."""


@dataclass(frozen=True)
class Controls:
    canary: int | None = None
    canary_timeout: float = _CANARY_SECONDS
    max_failure_rate: float | None = None
    rate: float | None = None  # forks a second
    hold_before: str | None = None


def split_options(options: Mapping[str, Any]) -> tuple[Controls, Any]:
    """The controls, checked, and the options that are left for the forks."""
    given = {name: options[name] for name in Controls.__dataclass_fields__ if options.get(name) is not None}
    if "canary" in given:
        check_integer("canary", given["canary"])
        given.setdefault("max_failure_rate", _CANARY_FAILURE_RATE)
    if "canary_timeout" in given:
        if "canary" not in given:
            raise InvalidArgument("A canary's timeout needs a canary: the number of forks to try first.")
        given["canary_timeout"] = seconds("canary_timeout", given["canary_timeout"])
    share = given.get("max_failure_rate", 0)
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
        raise InvalidArgument(f"The most that may fail is a share from 0 to 1, such as 0.05, not {share!r}.")
    if "rate" in given:
        rate = as_rate(given["rate"])
        given["rate"] = rate.count / seconds("A rate's period", rate.per)
    if "hold_before" in given:
        given["hold_before"] = step_name(given["hold_before"])
    return Controls(**given), {
        name: value for name, value in options.items() if name not in Controls.__dataclass_fields__
    }
