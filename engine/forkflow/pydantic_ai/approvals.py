"""A run's wait for something outside it, such as a person's approval: a step asks, and a message answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic import JsonValue
from pydantic_ai.external_events import ExternalEventError, ExternalEventWaiter
from pydantic_core import PydanticSerializationError, to_jsonable_python

from forkflow.client.client import Client
from forkflow.errors import InvalidArgument, UnstorableValue
from forkflow.model.app import App
from forkflow.pydantic_ai.steps import run_step, step_named
from forkflow.replay.current import current
from forkflow.replay.messages import receive

_SEPARATOR = ":event:"  # a token is a workflow's id, this, and the topic that it waits on


@dataclass
class Waiter(ExternalEventWaiter):
    app: App
    agent: str

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        async def hand_out_token() -> Any:
            now = current()  # its key is the same if the step runs again, so a token that was handed out stays good
            topic = now.idempotency_key
            return {"topic": topic, "payload": await ask(f"{now.workflow_id}{_SEPARATOR}{topic}")}

        answer = await run_step(step_named(self.app, f"{self.agent}.ask.{name}", {}), hand_out_token)
        if answer["payload"] is None:
            try:
                answer = await receive(answer["topic"], timeout)
            except TimeoutError:
                raise ExternalEventError(f"No answer came within {timeout}.") from None
        if "reason" in answer:
            raise ExternalEventError(answer["reason"])
        payload: JsonValue = answer["payload"]
        return payload


async def resolve_external_event(client: Client, token: str, payload: object) -> bool:
    """Answer an agent's wait. Only the first answer counts, and it reaches the workflow's latest fork.

    Args:
        client: An open client.
        token: What the wait handed out.
        payload: The answer, such as the `DeferredToolResults` that approve a tool's call.

    Returns:
        False if the workflow has ended.

    Raises:
        InvalidArgument: The token isn't one of Forkflow's.
        NotFound: Its workflow no longer exists.
        UnstorableValue: The payload has no form in JSON.
    """
    try:
        message = {"payload": to_jsonable_python(payload)}
    except PydanticSerializationError as error:
        raise UnstorableValue(f"The payload can't be stored: {error}.") from None
    return await _answer(client, token, message)


async def fail_external_event(client: Client, token: str, reason: str) -> bool:
    """Make the wait that handed out `token` raise `ExternalEventError` with this `reason`.

    The calls that awaited approval are denied. `client`, the result and the errors are as for `resolve_external_event`.
    """
    return await _answer(client, token, {"reason": reason})


async def _answer(client: Client, token: str, message: dict[str, Any]) -> bool:
    id, _, topic = token.rpartition(_SEPARATOR) if isinstance(token, str) else ("", "", "")
    if not id or not topic:
        raise InvalidArgument("That token wasn't handed out by an agent in a Forkflow workflow.")
    return await client.send(id, topic, message, key=topic)
