"""Works out which steps ended a workflow, for a fork to cut at."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from forkflow.model.checkpoint import CANCELLED, ERROR, Checkpoint, Verdict
from forkflow.replay.asyncio_internals import is_from_deadline

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall


class Ending(NamedTuple):
    status: str
    result: str | None = None
    error: BaseException | None = None
    step: str | None = None
    verdict: Verdict | None = None  # None where it follows from the error


class Blame:
    """Follows each step's exception through the workflow's handlers."""

    __slots__ = ("_cleanups", "_origins", "_timed_out", "last_timer", "unseen")

    def __init__(self) -> None:
        # By id(), since exceptions needn't be hashable. Holding the exception keeps its id unique.
        self._origins: dict[int, tuple[BaseException, StepCall]] = {}
        self._cleanups: list[tuple[BaseException, StepCall]] = []
        self._timed_out: tuple[int, list[StepCall]] = (0, [])
        self.last_timer = 0
        self.unseen: dict[int, Checkpoint] = {}  # errors that haven't been raised in the workflow

    def raised(self, error: BaseException, call: "StepCall") -> None:
        self._origins[id(error)] = error, call

    def cancelled(self, call: "StepCall", cause: int) -> None:
        if cause and cause == self.last_timer:
            if self._timed_out[0] != cause:
                self._timed_out = (cause, [])
            self._timed_out[1].append(call)

    def called_while_handling(self, error: BaseException, call: "StepCall") -> int | None:
        """Note a possible compensation, and return the seq of the failure that it answers."""
        self._cleanups.append((error, call))
        return min((row.seq for row in self._failures(list(self._chain(error)))), default=None)

    def checkpoint_of(self, error: BaseException) -> Checkpoint | None:
        origin = self._origins.get(id(error))
        return origin[1].checkpoint if origin else None

    def verdict(self, error: BaseException | None, seen_up_to: int) -> tuple[Verdict, Checkpoint | None, list[str]]:
        """The verdict on a workflow that `error` ended, the first step that failed, and the children that did."""
        chain = list(self._chain(error)) if error else []
        fatal = sorted(set(self._failures(chain)), key=lambda row: (row.status != ERROR, row.seq))
        # An error that came too late for the workflow to handle needs repair just as much.
        horizon = min([seen_up_to, *(row.seq for row in fatal)])
        late = [row for row in self.unseen.values() if row.seq > horizon]
        links = {id(link) for link in chain}
        cleanup = {call.checkpoint.seq for link, call in self._cleanups if id(link) in links and call.checkpoint}
        children = [row.topic for row in fatal + late if row.kind == "child" and row.status == ERROR and row.topic]
        seqs = {row.seq for row in fatal + late}
        return Verdict(tuple(sorted(seqs)), tuple(sorted(cleanup - seqs))), next(iter(fatal), None), children

    def _failures(self, chain: list[BaseException]) -> Iterator[Checkpoint]:
        for link in chain:
            if origin := self._origins.get(id(link)):
                calls = [origin[1]]
            else:
                calls = self._timed_out[1] if is_from_deadline(link) else []
            yield from (row for call in calls if (row := call.checkpoint) and row.status in (ERROR, CANCELLED))

    def _chain(self, error: BaseException) -> Iterator[BaseException]:
        """`error` and what led to it. What was being handled when a step failed isn't that step's cause."""
        waiting, met = [error], set()
        while waiting:
            link = waiting.pop()
            if id(link) not in met:
                met.add(id(link))
                yield link
                if id(link) not in self._origins:
                    waiting += [each for each in (link.__cause__, link.__context__) if each is not None]
                    waiting += link.exceptions if isinstance(link, BaseExceptionGroup) else ()
