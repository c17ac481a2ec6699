"""What didn't fit in many dry runs, grouped by cause."""

from dataclasses import dataclass
from typing import Any

from forkflow.errors import Remedy
from forkflow.values.causes import pattern_of
from forkflow.values.exceptions import load_remedies

_SAMPLE_IDS = 5


@dataclass
class Problem:
    """One way in which replayed histories didn't fit the code.

    Attributes:
        workflow: The workflow's name.
        step: The step at which they didn't fit.
        error: The type of the error.
        message: The message of the first.
        count: How many had this problem.
        sample_ids: The ids of a few.
        remedies: The forks that would get past it.
    """

    workflow: str
    step: str | None
    error: str
    message: str
    count: int
    sample_ids: list[str]
    remedies: tuple[Remedy, ...] = ()


class Problems:
    def __init__(self) -> None:
        self._by_cause: dict[tuple[str | None, ...], Problem] = {}

    def add(self, workflow: str, id: str, step: str | None, error: str, message: str, remedies: Any) -> None:
        self.merge(Problem(workflow, step, error, message, 1, [id], load_remedies(remedies)))

    def merge(self, new: Problem) -> None:
        first_line = new.message.partition("\n")[0].replace(repr(new.sample_ids[0]), "")
        problem = self._by_cause.setdefault((new.workflow, new.step, new.error, pattern_of(first_line)), new)
        if problem is not new:
            problem.count += new.count
            problem.sample_ids = [*problem.sample_ids, *new.sample_ids][:_SAMPLE_IDS]

    def commonest_first(self) -> list[Problem]:
        return sorted(self._by_cause.values(), key=lambda problem: -problem.count)
