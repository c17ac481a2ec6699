"""An agent's steps. They all have one function, which runs whatever work its caller hands it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

from pydantic_ai import Agent
from pydantic_ai.durable_exec import durable_unit_scope, is_non_retryable, model_error_retry_after, record_durable_unit

from forkflow.errors import DefinitionError, UnstorableValue
from forkflow.limits import seconds
from forkflow.model.app import App
from forkflow.model.retry import Retry, RetryAfter
from forkflow.model.step import Step, StepOptions
from forkflow.replay.current import current

Work = Callable[[], Awaitable[Any]]

# The work is no argument, since an effect with an argument that can't be read has no identity.
_work: ContextVar[Work] = ContextVar("forkflow_agent_work")
_options_of: WeakKeyDictionary[Step[..., Any], StepOptions] = WeakKeyDictionary()


async def _do_work(messages: object = None, arguments: object = None, deps: object = None) -> Any:
    """The parameters are what replay compares."""
    # Without an executor, a plain function gets a thread again. In the workflow's own code it doesn't.
    with durable_unit_scope(), Agent.using_thread_executor(cast(Any, None)):
        return await _work.get()()


def step_named(app: App, name: str, options: StepOptions) -> Step[..., Any]:
    """The first use of a name declares it. Later ones may have other options, as a wrapper of a toolset can add."""
    declared = app.steps.get(name)
    if declared and _options_of.get(declared) == options:
        return declared
    if "name" in options or options.get("process"):
        raise DefinitionError(f"Step {name!r} belongs to an agent, so it takes neither name nor process.")
    if declared and declared in _options_of:
        return Step(_do_work, None, name=name, **_adapted(options))
    step = app.step(name=name, **_adapted(options))(_do_work)
    _options_of[step] = options.copy()
    return step


async def run_step(step: Step[..., Any], work: Work, **compared: object) -> Any:
    """The recorded result of `work`, which must be JSON."""
    has_run = False

    async def run() -> Any:
        nonlocal has_run
        has_run = True
        try:
            return await work()
        except Exception as error:
            pause = model_error_retry_after(error, maximum=seconds("max_delay", step.retry.max_delay, zero=True))
            # The last attempt keeps the provider's error, which is what handlers and triage go by.
            if pause is None or not step.retry.allows_another(current().attempt or 1, error):
                raise
            raise RetryAfter(pause) from error

    outer = _work.set(run)
    try:
        return await step(**compared)
    finally:
        record_durable_unit(executed=has_run)  # so that replay repeats no span
        if _work.get(None) is run:  # not so when the garbage collector closes an abandoned coroutine
            _work.reset(outer)


def _adapted(options: StepOptions) -> dict[str, Any]:
    adapted: dict[str, Any] = dict(options)
    if isinstance(retry := options.get("retry"), Retry):
        adapted["retry"] = replace(retry, when=partial(_may_pass, retry.when))
    paths = options.get("once_per")
    if isinstance(paths, str | tuple | list):
        adapted["once_per"] = tuple(map(_from_step_parameter, [paths] if isinstance(paths, str) else paths))
    return adapted


def _may_pass(when: Callable[[Any], object] | None, error: BaseException) -> object:
    return not (is_non_retryable(error) or isinstance(error, UnstorableValue)) and (when is None or when(error))


def _from_step_parameter(path: str) -> str:
    return path if not isinstance(path, str) or path.partition(".")[0] == "deps" else f"arguments.{path}"
