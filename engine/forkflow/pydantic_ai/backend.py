"""Runs each of pydantic-ai's durable operations as a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, cast

from pydantic_ai.durable_exec import (
    CapabilityOperationId,
    DurableOperation,
    DurableOperationBackend,
    DurableOperationId,
    EventStreamHandlerId,
    JournalOperationNamer,
    ModelRequestId,
    ModelRequestParams,
    ToolsetCallToolId,
)
from pydantic_ai.toolsets import FunctionToolset

from forkflow.errors import DefinitionError
from forkflow.model.app import App
from forkflow.model.step import Step, StepOptions
from forkflow.pydantic_ai.comparing import conversation, data_in
from forkflow.pydantic_ai.effects import ToolDeclined, call_effect
from forkflow.pydantic_ai.results import from_stored, to_stored
from forkflow.pydantic_ai.steps import run_step, step_named
from forkflow.replay.current import current

METADATA_KEY = "forkflow"
_OWN_TOOLSET = "<agent>"


@dataclass
class Backend(DurableOperationBackend[StepOptions]):
    """The names that it gives steps are part of the stored format."""

    app: App
    agent: str
    model_options: StepOptions
    tool_options: StepOptions

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> "_Operation":
        return _Operation(self, operation)

    def config_for_tool(
        self, operation: DurableOperation[Any, Any, Any], *, tool: Any, tool_name: str
    ) -> StepOptions | Literal[False]:
        return self.options_of_tool(tool_name, tool.tool_def.metadata if tool else None)

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()

    def execution_attempt(self) -> int:
        return current().attempt or 1

    def options_of_tool(self, name: str, metadata: dict[str, Any] | None) -> StepOptions:
        own = (metadata or {}).get(METADATA_KEY, {})
        if not isinstance(own, dict):
            raise DefinitionError(f"Tool {name!r}: metadata[{METADATA_KEY!r}] takes a dict of a step's options.")
        return cast(StepOptions, self.tool_options | own)

    def model_step(self) -> Step[..., Any]:
        """One name for every model, so that a fork may go on with another."""
        return step_named(self.app, f"{self.agent}.model", self.model_options)

    def tool_step(self, toolset: str | None, tool: str, options: StepOptions) -> Step[..., Any]:
        name = tool if toolset == _OWN_TOOLSET else f"{toolset}.{tool}"
        return step_named(self.app, f"{self.agent}.tool.{name}", options)

    def other_step(self, id: DurableOperationId, role: str) -> Step[..., Any]:
        match id:
            case EventStreamHandlerId():
                name = "event"
            case CapabilityOperationId():
                name = f"capability.{id.capability_id}.{id.operation}"
            case _:
                name = JournalOperationNamer("").operation_name(id).removeprefix("__")
        shared = self.model_options if role == "model" else self.tool_options if role == "tool" else {}
        options = {option: value for option, value in shared.items() if option in ("retry", "timeout")}
        return step_named(self.app, f"{self.agent}.{name}", cast(StepOptions, options))


@dataclass
class _Operation:
    backend: Backend
    operation: DurableOperation[Any, Any, Any]

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        backend, id, work = self.backend, self.operation.operation_id, partial(self._perform, params)
        if isinstance(id, ModelRequestId) and isinstance(params, ModelRequestParams):
            messages, deps = conversation(params.messages), data_in(params.run_context.deps)
            result = await run_step(backend.model_step(), work, messages=messages, deps=deps)
        elif isinstance(id, ToolsetCallToolId):
            result = await self._call_tool(backend.tool_step(id.toolset_id, params.name, cast(Any, config)), params)
        else:
            result = await run_step(backend.other_step(id, self.operation.config_role), work)
        return self.operation.result_codec.load(result)

    async def _perform(self, params: Any) -> Any:
        return self.operation.result_codec.dump(await self.operation.handler(params))

    async def _call_tool(self, step: Step[..., Any], params: Any) -> Any:
        deps = params.ctx.deps if _may_read_deps(params) else None
        # An effect may ignore none of them, unless once_per says what identifies it.
        if not step.once or (step.once_per and data_in(deps) is not None):
            deps = data_in(deps)

        async def work() -> Any:
            return to_stored(await (call_effect(self._perform, params) if step.once else self._perform(params)))

        try:
            return from_stored(await run_step(step, work, arguments=params.tool_args, deps=deps))
        except ToolDeclined as declined:
            return declined.result


def _may_read_deps(params: Any) -> bool:
    toolset = getattr(getattr(params, "tool", None), "toolset", None)
    tool = toolset.tools.get(params.name) if isinstance(toolset, FunctionToolset) else None
    return tool is None or tool.takes_ctx
