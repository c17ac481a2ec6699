"""One claim of a workflow, from the first replayed checkpoint to the outcome."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from forkflow.errors import ForkflowError, LimitExceeded, WorkflowCancelled, WorkflowTimeout
from forkflow.limits import FORK_MARK, MAX_HISTORY_BYTES, MAX_STEPS
from forkflow.replay.blame import Blame, Verdict
from forkflow.replay.checkpoint import (
    CANCELLED,
    ERROR,
    RELEASED,
    SUCCESS,
    Checkpoint,
    Claim,
    Outcome,
    describe,
)
from forkflow.replay.history import History
from forkflow.replay.host import Host
from forkflow.replay.newness import Newness
from forkflow.replay.scope import Branch, scope
from forkflow.replay.step_call import StepCall
from forkflow.replay.turns import Turns
from forkflow.replay.waits import HOLD, Waits
from forkflow.values.causes import cause_of
from forkflow.values.digest import digest
from forkflow.values.exceptions import dump_exception

if TYPE_CHECKING:
    from forkflow.definitions.workflow import Workflow

_UNWIND_SECONDS = 1.0  # for cancelled tasks to run their `finally` blocks
_MOST_REFUSALS = 100


class Ending(NamedTuple):
    status: str
    result: str | None = None
    error: BaseException | None = None
    step: str | None = None
    verdict: Verdict | None = None  # None where it follows from the error


_RELEASE = Ending(RELEASED.status)


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Execution:
    """Goes through three states: open; ending, when steps in flight finish but none starts; closed."""

    workflow: "Workflow[..., Any]"
    claim: Claim
    host: Host
    history: History

    ending: Ending | None = None
    is_closed: bool = False
    has_timed_out: bool = False
    error_type: type[BaseException] | None = None  # once it has concluded

    rivals: int = 0  # tasks and timers besides the workflow's first task
    timers: int = 0
    performing: int = 0  # calls that have no final checkpoint yet
    waiting: int = 0  # those of them that are in a durable wait
    in_flight: int = 0  # attempts that are running or being committed
    time_skipped: float = 0.0  # by timers that replay didn't wait for
    time_read: float | None = None  # by its code, in this turn of the loop
    last_call: StepCall | None = None
    last_write: "asyncio.Future[None] | None" = None
    turns: Turns = field(default_factory=Turns)
    unawaited: dict[StepCall, None] = field(default_factory=dict)  # calls of plain-def steps
    failed_once: dict[tuple[str, int], int] = field(default_factory=dict)  # positions, by name and digest
    patches: dict[tuple[str, str], bool] = field(default_factory=dict)  # by branch and name

    _blame: Blame | None = None
    _waits: Waits | None = None
    _newness: Newness | None = None
    _release: Outcome = RELEASED
    _has_had_tasks: bool = False
    _calls: int = 0
    _refusals: int = 0
    _outer_exception: BaseException | None = None
    _deadline: asyncio.TimerHandle | None = None
    _body: "asyncio.Task[None] | None" = None
    _unwinding: "asyncio.Task[None] | None" = None
    _tasks: "dict[asyncio.Task[Any], None]" = field(default_factory=dict)
    _step_tasks: "dict[StepCall, asyncio.Task[None]]" = field(default_factory=dict)

    @property
    def first_id(self) -> str:
        return self.claim.id.partition(FORK_MARK)[0]

    @property
    def waits(self) -> Waits:
        if self._waits is None:
            self._waits = Waits(self)
        return self._waits

    @property
    def newness(self) -> Newness:
        if self._newness is None:
            self._newness = Newness(self)
        return self._newness

    @property
    def blame(self) -> Blame:
        if self._blame is None:
            self._blame = Blame()
        return self._blame

    def start(self, context: Context) -> None:
        """The host hears when it is over, and then calls `conclude`."""
        loop = self.host.loop
        self._body = asyncio.Task(self._run_body(), loop=loop, name="workflow", context=context)
        if self.claim.deadline is not None:
            if (time_left := self.claim.deadline - self.host.clock.earliest()) > 0:
                self._deadline = loop.call_later(time_left, self._time_out)
            else:
                self._time_out()

    def conclude(self) -> Outcome:
        outcome = self._outcome()
        # These refer back here, and a cycle would stay until the garbage collector came by.
        self.last_call = self._waits = self._newness = self._blame = self._body = self._unwinding = None
        self.turns.forget()
        if self.ending and self.ending.error is not None:
            self.error_type, self.ending = type(self.ending.error), self.ending._replace(error=None)
        return outcome

    async def _run_body(self) -> None:
        if self.ending is not None:
            return
        while (stored_input := self.claim.input) is None:
            self.claim = await self.host.load(self)
            self.history = History(self.claim)
        self._outer_exception = sys.exception()
        scope.set(Branch(self))
        try:
            result, _ = self.workflow.results.round_trip(await self.workflow.invoke(stored_input))
            # Outside a workflow such a call needs no await, so this slip is easy. In a task it may be cancelled.
            for call in () if self._has_had_tasks else self.unawaited:
                raise ForkflowError(f"The workflow called {describe(call.id)} and never awaited it, so it didn't run.")
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            self._note_ending(Ending(ERROR, error=error))
        else:
            # As at the end of asyncio.run, whatever the workflow left running is cancelled.
            for call in list(self._step_tasks):
                call.cancel()
            self._note_ending(Ending(SUCCESS, result))
        if self.is_closed or self._unwinding or self.rivals or self.in_flight or self._step_tasks:
            self._settle_if_idle()
        else:  # nothing is left to unwind
            scope.set(None)
            self._close()
            self.host.is_over(self)

    async def _unwind(self) -> None:
        self._close()
        try:
            tasks = (self._body, *self._tasks, *self._step_tasks.values())
            if unfinished := [task for task in tasks if task and task.cancel()]:
                await asyncio.wait(unfinished, timeout=_UNWIND_SECONDS)
        finally:
            self.host.is_over(self)

    # What the worker may ask

    def drain(self) -> None:
        """Give the workflow back once its steps in flight are saved."""
        self._end(_RELEASE)

    def interrupt(self, error: ForkflowError | None = None, step: str | None = None) -> None:
        """Stop now, cancelling the steps in flight. Without an error, the workflow is given back."""
        if not self.is_closed:
            self._end(Ending(ERROR, error=error, step=step, verdict=Verdict()) if error else _RELEASE)
            self._settle()
            self._close()

    # What steps, tasks and timers use

    def perform(self, call: StepCall) -> Coroutine[Any, Any, Checkpoint]:
        is_held = call.operation.name == self.claim.hold_before and call.checkpoint is None
        return self._perform_when_released(call) if is_held else call.operation.perform(call)

    async def _perform_when_released(self, call: StepCall) -> Checkpoint:
        while self.waits.is_held:
            await self.waits.wait(subject=HOLD)
        return await call.operation.perform(call)

    def being_handled(self, branch: Branch) -> BaseException | None:
        """The exception whose `except` or `finally` block is running."""
        error = sys.exception()
        return branch.handling if error is self._outer_exception else error

    def count_call(self, is_replayed: bool = False) -> bool:
        self._calls += 1
        if self._calls <= MAX_STEPS and (is_replayed or self.history.characters <= MAX_HISTORY_BYTES):
            return True
        limit = f"{MAX_STEPS:,} steps" if self._calls > MAX_STEPS else f"{MAX_HISTORY_BYTES // 2**20} MiB of results"
        advice = "Split the work between several workflows."
        self.halt(LimitExceeded(f"Workflow {self.claim.id!r} is past the limit of {limit}. {advice}"))
        return False

    def record(self, checkpoint: Checkpoint) -> "asyncio.Future[None]":
        self.history.append(checkpoint)
        committed = self.last_write = self.host.write(self.claim.key, self.claim.token, checkpoint)
        return committed

    @contextmanager
    def flying(self) -> Iterator[None]:
        """The execution neither ends nor is unloaded meanwhile."""
        self.in_flight += 1
        try:
            yield
        finally:
            self.landed()

    def landed(self) -> None:
        self.in_flight -= 1
        if self.ending is not None:
            self._settle_if_idle()
        if self._waits or self._newness:
            self.may_be_idle()

    def may_be_idle(self) -> None:
        if self._waits:
            self._waits.consider_unloading()
        if self._newness:
            self._newness.notice_change()

    def unload(self, waiting: Outcome) -> None:
        if self.ending is None:
            self._release = waiting
            self.interrupt()

    def adopt(self, task: "asyncio.Task[Any]", branch: Branch | None) -> None:
        def forget(_: object) -> None:
            del self._tasks[task]
            if not task.cancelled():
                task.exception()  # or asyncio would log it, with the user's data in its message
            self.rivals -= 1
            if branch:
                branch.is_alive = False

        if branch and self.history.unused:
            self.newness.branches[branch.path] = branch
        self._has_had_tasks = True
        self._tasks[task] = None
        self.rivals += 1
        task.add_done_callback(forget)

    def start_step_task(self, call: StepCall, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        context: Context = copy_context()
        context.run(scope.set, call)
        task = self._step_tasks[call] = context.run(self.host.loop.create_task, work())

        def forget(_: object) -> None:
            self._step_tasks.pop(call, None)
            if not task.cancelled() and (error := task.exception()):
                self.halt(error)

        task.add_done_callback(forget, context=context)

    def cancel_step_task(self, call: StepCall) -> None:
        if task := self._step_tasks.get(call):
            task.cancel()

    def halt(self, error: BaseException, at: Checkpoint | None = None, *, mismatched: bool = False) -> None:
        """Fail the workflow with an error that its code can't catch."""
        positions = (at.position,) if at else ()
        verdict = Verdict(mismatched=positions) if mismatched else Verdict(fatal=positions)
        if self.ending is not None and self.ending.status == SUCCESS and not self.is_closed:
            self.ending = None  # a `once` step that it left running has ended badly
        self._end(Ending(ERROR, error=error, step=at.name if at else None, verdict=verdict))

    def stop_before(self, call: StepCall) -> None:
        stopped = WorkflowCancelled(f"Branch {self.claim.id!r} stopped before {describe(call.id)}, a once step.")
        self._end(Ending(CANCELLED, error=stopped, verdict=Verdict()))

    async def stay(self) -> NoReturn:
        """Where a call goes when the workflow is ending: it waits to be cancelled."""
        self._refusals += self.is_closed
        # Calls in `finally` blocks are cancelled in turn, but a loop that swallows that is left waiting.
        await (asyncio.sleep(0) if 0 < self._refusals <= _MOST_REFUSALS else self.host.loop.create_future())
        raise asyncio.CancelledError

    # Ending

    def _time_out(self) -> None:
        running = [call for call in (*self._step_tasks, self.last_call) if call and not call.has_ended]
        timeout = WorkflowTimeout(f"Workflow {self.claim.id!r} ran past its timeout. A fork gets a new deadline.")
        self.has_timed_out = not self.is_closed
        self.interrupt(timeout, running[0].operation.name if running else None)

    def _end(self, ending: Ending) -> None:
        self._note_ending(ending)
        self._settle_if_idle()

    def _note_ending(self, ending: Ending) -> None:
        """The first ending stands, except that a workflow being given back may still finish."""
        if not self.is_closed and (self.ending is None or self.ending is _RELEASE):
            self.ending = ending
            self.turns.is_open = ending is _RELEASE

    def _settle_if_idle(self) -> None:
        if not self.in_flight:
            self._settle()

    def _settle(self) -> None:
        if self._unwinding is None and not self.is_closed:
            self._unwinding = asyncio.Task(self._unwind(), loop=self.host.loop, context=Context())

    def _close(self) -> None:
        self.is_closed, self.turns.is_open = True, False
        if self._waits:
            self._waits.stop_lingering()
        if self._deadline:
            self._deadline.cancel()

    def _outcome(self) -> Outcome:
        is_heavy = self.history.is_heavy or None
        if self.ending is None or self.ending is _RELEASE:
            return self._release._replace(is_heavy=is_heavy)
        status, result, error, step, verdict = self.ending
        stored_error = blame = None
        if error is not None:
            found, first = self.blame.verdict(None if verdict else error, self.turns.latest)
            if verdict:
                found = verdict._replace(fatal=tuple(sorted({*verdict.fatal, *found.fatal})))
            blame, step = found.dump(), step or (first.name if first else None)
            origin = self.blame.checkpoint_of(error)
            stored_error = origin.value if origin and origin.status == ERROR else dump_exception(error)
        shape = None if self.claim.input is None else digest([self.history.outline, blame, step])
        cause = cause_of(stored_error, step, self.claim.id) if stored_error and status == ERROR else None
        return Outcome(status, result, stored_error, step, blame, shape, cause, None, None, None, is_heavy)
