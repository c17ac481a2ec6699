"""A step that is called inside another is just its function. That mustn't hide an effect."""

from threading import Lock
from typing import TYPE_CHECKING, Any

from forkflow.errors import DefinitionError
from forkflow.model.doubt import leaves_doubt
from forkflow.model.step import Step
from forkflow.replay.effects import RunEffect
from forkflow.replay.inner_effects import InnerEffects

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall

_ONE_AT_A_TIME = Lock()  # a step may call others from several threads


def call_inside_step(outer: "StepCall", step: Step[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if step.injection.names:
        args, kwargs = step.injection.fill(outer.execution.host.resources.find, args, kwargs)
    if not step.once or step.isolation:  # a transaction's function writes only on the connection that it is given
        return step.function(*args, **kwargs)
    operation = outer.operation
    if type(operation) is not RunEffect or outer.is_verifying:
        raise DefinitionError(
            f"{step.name!r} is a once step, and was called inside {operation.name!r}, which may run again. "
            f"Call it from the workflow, or make {operation.name!r} a once step too."
        )
    with _ONE_AT_A_TIME:
        inner = operation.inner = operation.inner or InnerEffects()
    token = inner.begin()

    def note(error: BaseException) -> None:
        inner.fail(token, is_in_doubt=leaves_doubt(error, step.not_applied, outer.handling))

    async def await_and_note(running: Any) -> Any:
        try:
            return await running
        except BaseException as error:
            note(error)
            raise

    try:
        returned = step.function(*args, **kwargs)
    except BaseException as error:
        note(error)
        raise
    return await_and_note(returned) if step.is_async else returned
