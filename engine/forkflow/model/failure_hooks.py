"""`on_failure`. When `bill` ends as ERROR, the same commit starts a `bill.on_failure` for each hook.

That is a workflow of a tree of its own, so no fork of `bill` takes it for compensation. Its input is only the key
of the failed run, so purging that run leaves no copy of its data. It inherits that run's attributes, since middleware
relies on them, and the purge erases those too.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypedDict

import orjson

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
    formerly: str | tuple[str, ...]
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

        formerly = options.get("formerly", ())
        former_names = tuple(map(_step_name, [formerly] if isinstance(formerly, str) else formerly))
        settings: Any = {"retry": _PATIENT, **options, "name": _step_name(name), "formerly": former_names}
        self.step: Step[..., None] = Step(call_hook, None, **settings)


class FailureHooks:
    """Those of one app. It adds the workflows that run them to that app's `workflows`."""

    def __init__(self, workflows: dict[str, Workflow[..., Any]], version: str) -> None:
        self.by_name: dict[str, FailureHook] = {}
        self._workflows, self._version = workflows, version

    def cover(self, workflows: list[str]) -> None:
        """Each gets a workflow of its own, since apps that share a workflow's name count as versions of each other."""
        for name in (f"{each}.{ON_FAILURE}" for each in workflows if self.names_for(each)):
            runner = Workflow(self._run, name, self._version, {"queue": ON_FAILURE})
            if self._workflows.setdefault(name, runner).function != self._run:
                raise DefinitionError(f"The name {name!r} is that of a workflow's on_failure hooks. Choose another.")

    def names_for(self, workflow: str) -> str | None:
        """As JSON. A hook's own failure has no hooks."""
        has_hooks = self.by_name and self._workflows[workflow].function != self._run
        return orjson.dumps(list(self.by_name)).decode() if has_hooks else None

    async def _run(self, run: int, hook: str) -> None:
        steps = (each.step for each in self.by_name.values() if _step_name(hook) in each.step.names)
        await (next(steps, None) or _missing(hook, self._version))(run)


def _step_name(hook: str) -> str:
    return f"{ON_FAILURE}.{hook}"


def _missing(hook: str, version: str) -> Step[..., None]:
    """Stands in for a hook that was renamed or dropped. It is a step, so that a run between two attempts still fits."""

    async def refuse(run: int) -> None:
        raise DefinitionError(
            f"Version {version!r} has no on_failure hook named {hook!r}. If you renamed it, give it "
            f"formerly={hook!r} and fork this workflow. If you removed it, purge this workflow."
        )

    return Step(refuse, None, name=_step_name(hook))
