"""What didn't fit in many dry runs, grouped by cause."""

from dataclasses import dataclass
from typing import Any

from forkflow.errors import Remedy
from forkflow.values.causes import pattern_of
from forkflow.values.exceptions import load_remedies

_SAMPLE_IDS = 5


@dataclass
class Problem:
    """Something that didn't fit, in `count` of the workflows that were replayed."""

    workflow: str
    step: str | None
    error: str
    message: str  # the first one's
    count: int
    sample_ids: list[str]
    remedies: tuple[Remedy, ...] = ()


class Problems:
    def __init__(self) -> None:
        self._by_cause: dict[tuple[str | None, ...], Problem] = {}

    def add(self, workflow: str, id: str, step: str | None, error: str, message: str, remedies: Any) -> None:
        cause = (workflow, step, error, pattern_of(message.partition("\n")[0].replace(repr(id), "")))
        problem = self._by_cause.setdefault(
            cause, Problem(workflow, step, error, message, 0, [], load_remedies(remedies))
        )
        problem.count += 1
        problem.sample_ids = [*problem.sample_ids, id][:_SAMPLE_IDS]

    def commonest_first(self) -> list[Problem]:
        return sorted(self._by_cause.values(), key=lambda problem: -problem.count)
