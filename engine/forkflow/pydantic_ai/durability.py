"""The capability that makes an agent durable."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any

from pydantic_ai import Agent, AgentRunResult, RunContext
from pydantic_ai.agent import AbstractAgent, EventStreamHandler
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    conversation_id_from_run_id,
    replay_scope,
)
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset

from forkflow.errors import InvalidArgument, UnstorableValue
from forkflow.model.app import App
from forkflow.model.scope import scope
from forkflow.model.step import StepOptions
from forkflow.pydantic_ai.approvals import Waiter
from forkflow.pydantic_ai.backend import METADATA_KEY, Backend
from forkflow.replay.step_call import StepCall
from forkflow.replay.task import WorkflowTask
from forkflow.replay.time import sleep
from forkflow.values.digest import digest


class ForkflowDurability(BaseDurabilityCapability[AgentDepsT]):
    """In a workflow, makes each of an agent's model calls and tool calls a step. Elsewhere it changes nothing.

        agent = Agent("openai:gpt-5", name="support", capabilities=[ForkflowDurability(app)])

    The steps are named `support.model` and `support.tool.<the tool's name>`.

    Args:
        app: The app whose workflows run the agent.
        model: The options of the model's step, as `app.step` takes them.
        tools: Those of every tool's step. A tool adds its own with `metadata={"forkflow": {"once": True}}`.
        models: Further model instances that a run may choose, by name.
        event_stream_handler: Is given the run's events inside steps, where it may call `forkflow.emit`.
        name: What the steps' names begin with. The default is the agent's name.

    Raises:
        InvalidArgument: The first argument isn't an app, or the options aren't dicts.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="Forkflow",
        durable_unit_noun="step",
        durable_container_noun="workflow",
        codec=JSON_CODEC,
        serialization_failure=lambda error: UnstorableValue(f"A result in an agent's run can't be stored: {error}."),
        # Connecting is I/O, so each step connects for itself.
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-outside-durable", "dynamic": "enter-never"},
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),  # their calls would be no steps
        tool_config_key=METADATA_KEY,
    )

    def __init__(
        self,
        app: App,
        *,
        model: StepOptions | None = None,
        tools: StepOptions | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(app, App):
            raise InvalidArgument(f"ForkflowDurability takes a forkflow.App first, not {type(app).__name__}.")
        if not isinstance(model, dict | None) or not isinstance(tools, dict | None):
            raise InvalidArgument('model= and tools= each take the options of a step, such as {"timeout": 60}.')
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)
        self._app = app
        self._model_options: StepOptions = model or {}
        self._tool_options: StepOptions = tools or {}

    @property
    def in_durable_context(self) -> bool:
        return type(scope.get()) is WorkflowTask

    @property
    def in_durable_unit(self) -> bool:
        return isinstance(scope.get(), StepCall)

    def get_durable_operation_backend(self) -> Backend:
        return Backend(self._app, self.name, self._model_options, self._tool_options)

    def for_agent(self, agent: AbstractAgent[AgentDepsT, Any]) -> AbstractCapability[AgentDepsT]:
        bound, name = super().for_agent(agent), self.name or agent.name or ""
        backend = Backend(self._app, name, self._model_options, self._tool_options)
        backend.model_step()

        def declare_tools(toolset: AbstractToolset[AgentDepsT]) -> None:
            for tool in toolset.tools.values() if isinstance(toolset, FunctionToolset) else ():
                if tool.tool_def.durable is not False:
                    backend.tool_step(toolset.id, tool.name, backend.options_of_tool(tool.name, tool.tool_def.metadata))

        def declare() -> None:
            for toolset in agent.toolsets:
                toolset.apply(declare_tools)

        self._app.late_declarations[f"agent {name}"] = declare  # its tools are added after it is made
        return bound

    def get_default_run_id(self) -> str | None:
        if not isinstance(task := scope.get(), WorkflowTask):
            return None
        execution = task.execution
        identity = execution.claim.lineage, execution.claim.continued, task.identify("\tagent run")
        return f"{execution.first_id}:{digest(identity) % 2**64:016x}"

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return conversation_id_from_run_id(run_id) if self.in_durable_context else None

    async def wrap_run(self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        if not self.in_durable_context:
            return await handler()
        with replay_scope(), Agent.using_thread_executor(_AtOnce()):
            result = await super().wrap_run(ctx, handler=handler)
        _fix_timestamps(result.new_messages())
        return result

    async def durable_sleep(self, seconds: float) -> None:
        await sleep(max(seconds, 0))

    def external_event_waiter(self) -> Waiter:
        return Waiter(self._app, self.name)


class _AtOnce(Executor):
    """Runs a plain function, such as one that gives instructions, with no thread: replay can't order threads."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        done = asyncio.get_running_loop().create_future()  # which, unlike a thread's, is awaited without a pause
        done.set_result(function(*args, **kwargs))
        return done


def _fix_timestamps(messages: list[ModelMessage]) -> None:
    """Requests are made anew in each replay. They take their responses' times, so that a step can be given them."""
    moment = next((each.timestamp for each in reversed(messages) if isinstance(each, ModelResponse)), None)
    for message in reversed(messages) if moment else ():
        if not isinstance(message, ModelRequest):
            moment = message.timestamp
            continue
        for stamped in (message, *message.parts):
            if hasattr(stamped, "timestamp"):
                stamped.timestamp = moment
