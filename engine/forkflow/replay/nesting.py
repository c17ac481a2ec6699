"""A step that is called inside another is just its function. That mustn't hide an effect."""

from typing import TYPE_CHECKING, Any

from forkflow.errors import DefinitionError
from forkflow.model.step import Step
from forkflow.replay.effects import RunEffect

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall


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

    def note(returned: Any) -> Any:
        operation.has_inner_effect = True  # so whatever the outer step raises from now on, it can't just run again
        return returned

    async def await_and_note(running: Any) -> Any:
        return note(await running)

    return (await_and_note if step.is_async else note)(step.function(*args, **kwargs))
