"""Replays a file of histories against an app."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from forkflow.errors import InvalidArgument
from forkflow.histories.file import read
from forkflow.histories.fitting import find_misfit
from forkflow.model.app import App
from forkflow.model.problems import Problem, Problems
from forkflow.replay.loop_hooks import loop_hooks


@dataclass(frozen=True)
class ReplayReport:
    """What `check_replay` found. It is true if every history fits, and its text is a report to print.

    Attributes:
        replayed: How many histories were replayed.
        problems: What didn't fit, the commonest first.
    """

    replayed: int
    problems: list[Problem]

    @property
    def misfits(self) -> int:
        """How many histories don't fit."""
        return sum(problem.count for problem in self.problems)

    def __bool__(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        lines = [f"Histories that fit: {self.replayed - self.misfits:,} of {self.replayed:,}."]
        for problem in self.problems:
            where = problem.workflow + (f", step {problem.step}" if problem.step else "")
            samples = ", ".join(map(repr, problem.sample_ids))
            lines += ["", f"{problem.error} in {where}: {problem.count:,}, such as {samples}", f"  {problem.message}"]
        return "\n".join(lines)


async def check_replay(app: App, path: str | PathLike[str]) -> ReplayReport:
    """Replay exported histories through an app's workflows. It needs no database and executes no step.

    Args:
        app: The code to check.
        path: A file that `Client.export` wrote.

    Raises:
        HistoryFileError: The file can't be read, or is damaged or empty.
        DefinitionError: The app fails `App.check`.

    Example:
        ```python
        report = await forkflow.check_replay(app, "histories.jsonl")
        assert report, report
        ```
    """
    if not isinstance(app, App):
        raise InvalidArgument(f"check_replay takes a forkflow.App first, not {type(app).__name__}.")
    app.check()
    replayed, problems = 0, Problems()
    with loop_hooks():
        for recording in read(Path(path)):
            replayed += 1
            if misfit := await find_misfit(app, recording):
                problems.add(recording.workflow, recording.id, *misfit)
    return ReplayReport(replayed, problems.commonest_first())
