"""Who may use a client."""

from forkflow.errors import ForkflowError
from forkflow.model.scope import scope
from forkflow.replay.task import WorkflowTask


def refuse_workflow_code() -> None:
    if isinstance(scope.get(), WorkflowTask):
        raise ForkflowError(
            "A workflow's own code can't use a client, since replay would repeat the call. Use it in a step. To start "
            "a workflow, await its call or use forkflow.spawn, and to send a message use forkflow.send."
        )
