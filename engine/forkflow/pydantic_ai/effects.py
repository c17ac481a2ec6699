"""Tools that are effects.

pydantic-ai turns some errors of a tool into results, and the model then calls it again. The ledger must see them as
errors: otherwise a timeout would count as done, and the second call as a new effect.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_ai.toolsets.function import FunctionToolsetTool

from forkflow.errors import NonRetryableError, OutcomeUnknown, UnstorableValue

_ERRORS = ("model_retry", "tool_failed", "validation_error", "run_cancelled", "approval_required")


class ToolDeclined(NonRetryableError):
    """A tool that is an effect raised an error for the model to read, which `result` holds."""

    result: Any


async def call_effect(call: Callable[[Any], Awaitable[Any]], params: Any) -> Any:
    """Raise ToolDeclined from the tool's own error, for the usual rules of doubt to judge."""
    raised: list[Exception] = []
    if isinstance(tool := getattr(params, "tool", None), FunctionToolsetTool):

        async def watched(*arguments: Any) -> Any:
            try:
                return await tool.call_func(*arguments)
            except Exception as error:
                raised.append(error)
                raise

        params = replace(params, tool=replace(tool, call_func=watched))
    try:
        result = await call(params)
    except UnstorableValue as error:
        raise OutcomeUnknown(str(error)) from error
    if result["kind"] not in _ERRORS:
        return result
    message = result.get("message") or result["kind"].replace("_", " ")
    if not raised:  # it timed out, or it ran somewhere else, as on an MCP server
        raise OutcomeUnknown(message)
    declined = ToolDeclined(message)
    declined.result = result
    raise declined from raised[0]
