"""Ends a workflow's history, and goes on with a fresh one under the same id."""

from typing import Any, NoReturn

from forkflow.errors import InvalidArgument, LimitExceeded
from forkflow.limits import MAX_STEPS_IN_ALL
from forkflow.model.call import Call
from forkflow.model.checkpoint import first_seq
from forkflow.model.start import new_start
from forkflow.replay.calling import this_task
from forkflow.values.encryption import keys


async def continue_as(call: Call[Any]) -> NoReturn:
    """Go on as `call`, with an empty history. It never returns, and no step in a `finally` block around it runs.

    Raises:
        InvalidArgument: The call has options, or its workflow isn't in this app.
    """
    execution = this_task("forkflow.continue_as", "Return from the step, and call it in the workflow.").execution
    run = new_start(call).run
    if run.workflow not in execution.host.workflows:
        raise InvalidArgument(f"A workflow can continue only as one of its own app, which has no {run.workflow!r}.")
    if call.settings != (call.definition.options if call.definition else {}):
        raise InvalidArgument(
            "A workflow that continues keeps its id and its other options, so the call can have none."
        )
    if execution.history.next_seq - first_seq(execution.claim.generation) > MAX_STEPS_IN_ALL:
        limit = f"the limit of {MAX_STEPS_IN_ALL:,} checkpoints in all its histories"
        execution.halt(LimitExceeded(f"Workflow {execution.claim.id!r} is past {limit}. A fork counts afresh."))
    # A call by name may have plain text in a secret's place. With no key, the next history waits for one.
    input = execution.host.workflows[run.workflow].inputs.encrypt_plain(run.input) if keys() else run.input
    await execution.continue_as(run.workflow, input)
