"""`on_failure`. When `bill` ends as ERROR, the same commit starts a `bill.on_failure` for each hook.

That is a workflow of a tree of its own, so no fork of `bill` takes it for compensation. Its input is only the key
of the failed run, so purging that run leaves no copy of its data.
"""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, NamedTuple, TypedDict

from forkflow.errors import DefinitionError
from forkflow.limits import Duration
from forkflow.model.info import WorkflowInfo
from forkflow.model.injection import INJECTED, Inject, Injection
from forkflow.model.parameters import Parameters
from forkflow.model.resources import Resources
from forkflow.model.retry import Retry
from forkflow.model.step import Step
from forkflow.model.workflow import Workflow

ON_FAILURE = "on_failure"  # their queue, and part of their names; the migration that starts them says it too

_PATIENT = Retry(10, delay=1, max_delay=300)


class HookOptions(TypedDict, total=False):
    name: str | None
    retry: Retry | None
    timeout: Duration | None
    once: bool


class HookSupplies(NamedTuple):
    """A resource that every worker has."""

    read_run: Callable[[int], Awaitable[WorkflowInfo | None]]
    resources: Resources


class FailureHook:
    """`step` reads the failed workflow and calls the hook."""

    def __init__(self, function: Callable[..., Any], name: str, options: HookOptions) -> None:
        if isinstance(function, Step | Workflow) or not inspect.iscoroutinefunction(inspect.unwrap(function)):
            raise DefinitionError(
                f"Hook {name!r} must be a plain `async def`. on_failure takes a step's options itself."
            )
        self.injection = injection = Injection(function, f"hook {name!r}")
        Parameters(function, f"hook {name}", injected=injection.names, is_step=True).by_name((None,), {})

        async def call_hook(run: int, supplies: Inject[HookSupplies] = INJECTED) -> None:
            if info := await supplies.read_run(run):  # unless it has been purged since
                args, kwargs = injection.fill(supplies.resources.find, (info,), {})
                await function(*args, **kwargs)

        settings: Any = {"retry": _PATIENT, **options, "name": f"{ON_FAILURE}.{name}"}
        self.step: Step[..., None] = Step(call_hook, None, **settings)


def hook_runner(hooks: Mapping[str, FailureHook]) -> Callable[[int, str], Coroutine[Any, Any, None]]:
    async def run_hook(run: int, hook: str) -> None:
        if hook in hooks:  # a later version may have dropped it
            await hooks[hook].step(run)

    return run_hook
