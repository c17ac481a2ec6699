"""Every error that Forkflow raises."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self


@dataclass(frozen=True)
class Remedy:
    """One way to go on from an error: `client.fork(remedy.workflow_id or id, **remedy.options)`.

    Attributes:
        options: The options of that fork. A result that only the operator can know is `...` in `options["results"]`,
            and has to be filled in.
        consequence: What the fork would do, in a sentence.
        repeats_effects: Whether an effect runs that has, or may have, happened already.
        workflow_id: Set if the workflow to fork is another one, such as a child.
    """

    options: dict[str, Any]
    consequence: str
    repeats_effects: bool = False
    workflow_id: str | None = None

    def __str__(self) -> str:
        given = [repr(self.workflow_id)] if self.workflow_id else []
        for name, value in self.options.items():
            if name == "results":  # the repr of `...` is "Ellipsis"
                items = (f"{step!r}: {'...' if result is ... else repr(result)}" for step, result in value.items())
                given.append(f"results={{{', '.join(items)}}}")
            else:
                given.append(f"{name}={value!r}")
        return f"fork({', '.join(given)}): {self.consequence}"


class ForkflowError(Exception):
    """The base of all Forkflow's errors. Its text is `problem`, followed by its `remedies` in Python's terms.

    Attributes:
        remedies: The forks that would go on from it.
    """

    remedies: tuple[Remedy, ...] = ()

    @property
    def problem(self) -> str:
        """What went wrong, without the remedies."""
        return super().__str__()

    def offering(self, *remedies: Remedy) -> Self:
        """Give this error these `remedies`, and return it."""
        self.remedies = remedies
        return self

    def __str__(self) -> str:
        return "\n- ".join([self.problem, *map(str, self.remedies)])


class DefinitionError(ForkflowError):
    """A step, workflow or app is declared in a way that can't work."""


class InvalidArgument(ForkflowError, ValueError, TypeError):
    """A call into Forkflow, or to a step or workflow, has a wrong argument.

    It is a `ValueError` and a `TypeError` too.
    """


class ControlRefused(InvalidArgument):
    """A recovery isn't in the state that a pause, resume, release or cancellation answers, so nothing was changed.

    It is an `InvalidArgument` too.
    """


class NotFound(ForkflowError, LookupError):
    """No workflow, recovery or schedule has this name, or a workflow ended without publishing a value."""


class IdConflict(ForkflowError):
    """The id already belongs to a workflow with another name or input."""


class UnstorableValue(ForkflowError):
    """A value wouldn't come back from the database as it went in."""


class UnloadableValue(ForkflowError):
    """A stored value doesn't fit the annotation that it is loaded with."""


class MissingKey(ForkflowError):
    """A stored value is encrypted with a key that FORKFLOW_KEYS lacks."""


class LimitExceeded(ForkflowError):
    """A workflow has more steps, or a larger history, than the limit."""


class ReplayMismatch(ForkflowError):
    """The code doesn't make the calls that were recorded, or might repeat an effect."""


class NonRetryableError(ForkflowError):
    """Raise this, or a subclass, in a step to fail it with no further attempt."""


class OutcomeUnknown(ForkflowError):
    """Nobody knows whether a `once` step took effect. A step may raise this itself."""


class NotApplied(ForkflowError):
    """Raise this in a `once` step or its `verify` function to say that the effect didn't happen."""


class StepTimeout(ForkflowError, TimeoutError):
    """One attempt of a step ran past the step's timeout. It is a `TimeoutError` too."""


class ReceiveTimeout(ForkflowError, TimeoutError):
    """No message came in time. It is a `TimeoutError` too."""


class WorkflowTimeout(ForkflowError):
    """A workflow ran past its timeout."""


class ResultTimeout(ForkflowError, TimeoutError):
    """The caller stopped waiting. The work itself goes on. It is a `TimeoutError` too."""


class WorkflowCancelled(ForkflowError):
    """The workflow was cancelled, so it has no result."""


class WorkflowCrashed(ForkflowError):
    """The workflow kept killing the workers that ran it."""


class StoredError(ForkflowError):
    """Stands in for an exception whose class isn't loaded in this process."""


class ForkRefused(ForkflowError):
    """A fork wouldn't be safe or possible. `reason` is what a recovery counts it under."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class DatabaseError(ForkflowError):
    """The database can't be used as configured."""


class DatabaseUnavailable(DatabaseError):
    """A `DatabaseError`: the database can't be reached just now."""


class LocalDatabaseError(DatabaseError):
    """A `DatabaseError`: the private PostgreSQL can't be installed, started or stopped."""


class NoLiveWorkerWarning(UserWarning):
    """Work was enqueued that no live worker can run yet."""


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    known = sorted(set(choices))
    if nearest := get_close_matches(str(wrong), known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"The choices are: {', '.join(known[:20])}." if known else "There are none."


def no_workflow(id: str) -> NotFound:
    return NotFound(f"There is no workflow with the id {id!r}. Check the id, and the database and schema.")


def not_in_a_workflow(what: str, advice: str, *, in_step: bool) -> ForkflowError:
    where = "inside a step" if in_step else "outside a workflow"
    return ForkflowError(f"{what} works only in a workflow's own code, not {where}. {advice}")


def is_or_holds(error: BaseException, classes: Any) -> bool:
    """Like isinstance, but it looks into exception groups, as a task group inside a step raises."""
    if isinstance(error, BaseExceptionGroup) and any(is_or_holds(member, classes) for member in error.exceptions):
        return True
    return isinstance(error, classes)
