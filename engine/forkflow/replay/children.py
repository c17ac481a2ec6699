"""Child workflows, awaited or spawned.

A child's id comes from its spawn id, a digest of the call that spawned it, so a spawn can be repeated after a crash.
"""

from collections.abc import Coroutine
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from forkflow.errors import ForkRefused, IdConflict, OutcomeUnknown, UnstorableValue, WorkflowCancelled, no_workflow
from forkflow.model.attributes import inherited
from forkflow.model.call import START_IT, Call
from forkflow.model.checkpoint import CANCELLED, ERROR, SUCCESS, WAITING, Checkpoint
from forkflow.model.start import Start, new_start
from forkflow.model.stops import others_doubt
from forkflow.model.wrapping import EnteredStart
from forkflow.replay.calling import this_task
from forkflow.replay.cancelled_children import CancelledChildren, wait_for_news
from forkflow.replay.operation import Operation
from forkflow.replay.step_call import StepCall
from forkflow.values.codec import Codec, dump_plain, load_plain
from forkflow.values.digest import Digests, changed_arguments, digest, digests_of_call
from forkflow.values.exceptions import dump_exception, load_exception

if TYPE_CHECKING:
    from forkflow.replay.task import WorkflowTask

R = TypeVar("R")


class ChildHandle(Generic[R]):
    """A spawned child. It goes on when its parent ends, unless the parent is cancelled or times out.

    Attributes:
        id: The child's id.
    """

    def __init__(self, id: str, spawn_id: int, child: Call[R]) -> None:
        self.id, self._spawn_id, self._child = id, spawn_id, child

    def __repr__(self) -> str:
        return f"<child {self.id!r}>"

    def result(self) -> Coroutine[object, None, R]:
        """Wait for the child, or its latest fork. Return its result or raise its error."""
        return self._call(_Result(self._child), "A child's result")

    def cancel(self) -> Coroutine[object, None, None]:
        """Cancel the child, and wait until it and its descendants have cleaned up."""
        return self._call(_Cancel(), "A child's cancel")

    def _call(self, operation: Operation, what: str) -> Coroutine[Any, Any, Any]:
        call = StepCall(operation, Digests(self._spawn_id), this_task(what, "Use client.handle(id) there."))
        call.spawn_id, call.topic = self._spawn_id, self.id
        return call.begin()


class _Result(Operation):
    kind = "child"

    def __init__(self, child: Call[Any]) -> None:
        self.name, self._child = child.workflow, child

    async def perform(self, call: StepCall) -> Checkpoint:
        id, waits = call.topic or "", call.execution.waits
        if not call.checkpoint:
            await call.commit(WAITING)
        while True:
            while id not in waits.ended:
                await waits.wait(subject=("child", id))
            status, result, error, ended_at = waits.ended[id]
            await call.execution.timers.fire_before(ended_at)
            if status == CANCELLED:
                await _heed_own_stop(call)
            if status == SUCCESS:
                return await call.commit(SUCCESS, result)
            with call.execution.work.in_flight:
                failure = await call.execution.host.children.take_failure(call.execution.claim, id)
            if not failure.is_forked:
                break
            waits.ended.pop(id, None)
        if failure.doubt and not (error and isinstance(load_exception(error), OutcomeUnknown)):
            error = dump_exception(others_doubt(*failure.doubt))
        missing = WorkflowCancelled(f"Child workflow {id!r} was cancelled.") if status else no_workflow(id)
        return await call.commit(ERROR, error or dump_exception(missing))

    @property
    def supplied_results(self) -> Codec | None:
        return self._child.definition.supplied_results if self._child.definition else None

    def load(self, stored: str, *, supplied: bool) -> Any:
        if definition := self._child.definition:
            return (definition.supplied_results if supplied else definition.results).load(stored)
        return load_plain(stored)


class _Run(_Result):
    """Spawn and wait, as one call. Cancelling the call cancels the child."""

    def __init__(self, start: Start) -> None:
        super().__init__(start.call)
        self._start = start

    async def perform(self, call: StepCall) -> Checkpoint:
        if call.checkpoint:
            call.topic = call.checkpoint.topic
        elif (spawned := await _spawn(call, self._start, WAITING)).status == ERROR:
            return spawned
        return await super().perform(call)

    def cancelled(self, call: StepCall, *, had_ended: bool) -> None:
        execution, recorded = call.execution, call.checkpoint
        if execution.stopping and call.began_after < execution.stopping.raised_at:
            return  # the child is cleaning up too, and its effects are its own to undo
        if (id := call.topic or (recorded and recorded.topic)) is None or (recorded and recorded.status == ERROR):
            return
        if execution.host.worker is None:  # a dry run
            return
        if recorded and recorded.status == CANCELLED:
            # A crash may have come between that checkpoint and the request, so replay asks again.
            as_of = execution.claim.claimed_at - recorded.age if had_ended else None
            execution.work.wait_for(execution.host.children.cancel(execution.claim, id, as_of))
        if not execution.claim.is_branch:
            execution.cancelled_children = execution.cancelled_children or CancelledChildren(execution)
            execution.cancelled_children.add(id, recorded)

    def changed_arguments(self, recorded: Checkpoint) -> list[str]:
        return _changed_arguments(self._child, recorded)


class _Spawn(Operation):
    kind = "spawn"

    def __init__(self, start: Start) -> None:
        self.name, self._start = start.run.workflow, start

    async def perform(self, call: StepCall) -> Checkpoint:
        return await _spawn(call, self._start, SUCCESS)

    def changed_arguments(self, recorded: Checkpoint) -> list[str]:
        return _changed_arguments(self._start.call, recorded)


class _Cancel(Operation):
    name = kind = "cancel"

    async def perform(self, call: StepCall) -> Checkpoint:
        execution, id = call.execution, call.topic or ""
        children, claim = execution.host.children, execution.claim
        await call.permission()
        with execution.work.in_flight:
            await children.cancel(claim, id, None)
            if execution.stopping:  # it has a time limit of its own, and waits for no child
                return await call.commit(SUCCESS, "null")
        call.is_attempting = False
        while await children.is_cleaning_up(claim, id):
            await wait_for_news(execution, id)
        if doubt := (await children.take_failure(claim, id)).doubt:
            return await call.commit(ERROR, dump_exception(others_doubt(*doubt)))
        return await call.commit(SUCCESS, "null")


async def _heed_own_stop(call: StepCall) -> None:
    """A child may end before the worker hears that its parent was cancelled too. The parent must see that first."""
    execution = call.execution
    if reason := await execution.host.children.stop_reason(execution.claim):
        execution.stop(reason)
    if execution.stopping:
        await execution.stopping.hold_back()


def run_child(child: Call[R], task: "WorkflowTask") -> Coroutine[object, None, R]:
    return _spawning(_Run, child, task).begin()


def spawn(child: Call[R]) -> Coroutine[object, None, ChildHandle[R]]:
    """Start the call `child` as a child workflow, and go on without waiting for it.

    Example:
        ```python
        handle = await forkflow.spawn(ship(order))
        tracking = await handle.result()
        ```
    """
    call = _spawning(_Spawn, child, this_task("forkflow.spawn", START_IT))
    spawning = call.begin()

    async def spawn() -> ChildHandle[R]:
        return ChildHandle(await spawning, call.spawn_id or 0, child)

    return spawn()


def _spawning(operation: type[_Run | _Spawn], child: Call[Any], task: "WorkflowTask") -> StepCall:
    start = new_start(child)  # bad arguments are raised here, as they are for a step
    digests = digests_of_call(child.workflow, child.arguments, _defaults(child))
    call = StepCall(operation(start), digests, task)
    continued = task.execution.claim.continued
    call.spawn_id = digest([call.id, continued] if continued else call.id)
    return call


def _defaults(child: Call[Any]) -> dict[str, Any]:
    return child.definition.parameters.defaults if child.definition else {}


def _changed_arguments(child: Call[Any], recorded: Checkpoint) -> list[str]:
    return changed_arguments(child.arguments, _defaults(child), recorded.digest or 0, recorded.marks)


async def _spawn(call: StepCall, start: Start, status: str) -> Checkpoint:
    execution, claim = call.execution, call.execution.claim
    run, child = start
    if claim.is_branch or "id" not in child.settings:
        stem = execution.first_id.partition("~child")[0][:180]
        run = run._replace(id=f"{stem}~child{claim.run}.{(call.spawn_id or 0) % 2**64:016x}")
    run = run._replace(
        # Otherwise a fork on a fixed version could hand its children to the old one.
        version=run.version or (execution.host.version if child.workflow in execution.host.workflows else ""),
        dedupe=None if claim.is_branch else run.dedupe,
        attributes=inherited(execution.attributes, run.attributes),
        parent=claim.mailbox,
        spawn_id=call.spawn_id,
        spawned_in=claim.generation,
        call_digest=call.digest,
        is_branch=claim.is_branch or None,
        in_bulk=claim.in_bulk or None,
        held_by=claim.held_by,
        root=claim.root,
        allow_new=claim.allow_new,
    )
    await execution.ledger.settled()
    await call.permission()
    with execution.work.in_flight:
        start, entered = Start(run, child), None
        if wrappers := execution.host.middleware.start:
            try:
                entered = EnteredStart(wrappers, start, parent=claim.id)
            except Exception as refusal:  # recorded, since replay runs no middleware
                return await call.commit(ERROR, dump_exception(refusal))
        call.topic = run.id
        try:
            with entered or nullcontext():
                call.topic = await execution.host.children.spawn(execution, entered.start if entered else start)
        except (IdConflict, UnstorableValue) as error:
            call.topic = None
            return await call.commit(ERROR, dump_exception(error))
        except ForkRefused as refusal:
            execution.halt(refusal)
        else:
            return await call.commit(status, dump_plain(call.topic, "id"))
    return await execution.wait_until_cancelled()
