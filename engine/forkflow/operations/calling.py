"""How the built-in operations are called."""

from forkflow.errors import ForkflowError
from forkflow.replay.operation import Operation
from forkflow.replay.scope import Branch, scope
from forkflow.replay.step_call import StepCall
from forkflow.values.digest import digest_of_call


def this_branch(what: str, elsewhere: str) -> Branch:
    """The running branch of a workflow. `elsewhere` is the advice for a caller that isn't in one."""
    branch = scope.get()
    if type(branch) is not Branch:
        place = "outside a workflow" if branch is None else "inside a step"
        raise ForkflowError(f"{what} works only in a workflow's own code, not {place}. {elsewhere}")
    return branch


def new_call(operation: Operation, branch: Branch, *, topic: str | None = None, **arguments: object) -> StepCall:
    """On replay, the topic and `arguments` must be as recorded."""
    call = StepCall(operation, digest_of_call(operation.name, {"topic": topic, **arguments}, {}), branch)
    call.topic = topic
    return call
