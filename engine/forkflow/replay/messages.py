"""Messages to a workflow, and the values and streams that it publishes."""

from collections.abc import Callable, Coroutine
from functools import lru_cache, partial
from math import inf
from typing import Any, TypeVar, overload

from forkflow.errors import NotFound, ReceiveTimeout
from forkflow.limits import Duration, check_name, seconds
from forkflow.model.checkpoint import ERROR, NOTE, SUCCESS, WAITING, Checkpoint
from forkflow.model.exposed import Exposed
from forkflow.model.scope import scope
from forkflow.model.step import Step, Verifier
from forkflow.replay.blocking import is_on_loop, run_from_thread
from forkflow.replay.calling import new_call, this_task
from forkflow.replay.effects import RunEffect
from forkflow.replay.exposure import encrypt_now
from forkflow.replay.operation import Operation
from forkflow.replay.step_call import StepCall
from forkflow.values.codec import Codec, dump_plain
from forkflow.values.encryption import seal
from forkflow.values.exceptions import dump_exception
from forkflow.values.incoming import dump_incoming
from forkflow.values.provisional import encrypt_provisionally, open_provisional
from forkflow.values.secret_places import place_of_argument

T = TypeVar("T")

_BAD_MESSAGE = "Catch this error to go on to the next message, or fork with a result for 'receive' in its place."


class Receive(Operation):
    name = kind = "receive"

    def __init__(self, topic: str, timeout: float | None, codec: Codec) -> None:
        self._topic, self._timeout, self._codec = topic, timeout, codec

    @property
    def supplied_results(self) -> Codec:
        return self._codec

    async def perform(self, call: StepCall) -> Checkpoint:
        waits, clock = call.execution.waits, call.execution.host.clock
        topic, subject = waits.topics[self._topic], ("message", self._topic)
        deadline = inf if self._timeout is None else clock.latest() + self._timeout
        if call.checkpoint:
            deadline = float(call.checkpoint.value or inf)
        if not topic.unread:
            await waits.wait(0, subject)
        encrypted = None
        while True:
            if topic.unread and topic.unread[0].sent_at <= deadline:
                if await call.execution.timers.fire_before(topic.unread[0].sent_at):
                    continue
                if not self._codec.has_secrets or (first := topic.unread[0]).number == encrypted:
                    break
                encrypted, claim = first.number, call.execution.claim
                await encrypt_now(
                    call.execution, Exposed(claim, self._codec, first.value, None, self._topic, encrypted)
                )
                continue
            if topic.unread or deadline <= clock.earliest() or self._timeout == 0:
                timeout = ReceiveTimeout(f"No message came on topic {self._topic!r} in time.")
                return await call.commit(ERROR, dump_exception(timeout))
            if not call.checkpoint:
                await call.commit(WAITING, None if deadline == inf else repr(deadline))
            await waits.wait(deadline, subject)
        call.message, value, _ = topic.unread.popleft()
        call.execution.history.given_back.discard(call.message)
        return await call.commit(SUCCESS, self._codec.encrypt_plain(open_provisional(value) or value))

    def load(self, stored: str, *, supplied: bool) -> Any:
        return stored

    def cancelled(self, call: StepCall, *, had_ended: bool) -> None:
        """A message that arrived just too late for a cancelled receive goes to the next."""
        waits, checkpoint = call.execution.waits, call.checkpoint
        if checkpoint and checkpoint.message:
            waits.topics[self._topic].give_back(checkpoint.message, checkpoint.value or "")
            if not waits.topics[self._topic].received[checkpoint.message]:
                call.execution.history.given_back.add(checkpoint.message)
        waits.wake(("message", self._topic), len(waits.topics[self._topic].unread) + 1)


async def _send(topic: str, id: str, value: Any, key: str | None) -> bool | None:
    """Send a message to a workflow. The signature gives the call its digest. Format 1 recorded None."""


_SEND: Step[..., bool | None] = Step(_send, None, name="send", once=True, not_applied=NotFound)
_SEND.argument_secrets = place_of_argument("value")  # only its receiver knows whether it holds one


class Send(RunEffect):
    """Its key makes a repeat the same message. So doubt is settled by sending it again."""

    kind = "send"

    def __init__(self, arguments: dict[str, Any], stored: str) -> None:
        super().__init__(_SEND, (), {}, arguments)
        self._stored = stored

    async def result(self, call: StepCall, function: Callable[..., Any], is_async: bool, *connection: Any) -> str:
        id, topic, key = (self.arguments[name] for name in ("id", "topic", "key"))
        is_sent = await call.execution.host.send(id, topic, self._stored, key or call.idempotency_key())
        return "true" if is_sent else "false"

    def _verifier(self) -> Verifier:
        return Verifier(_send, is_async=True, delay=0)

    def _denies(self, error: BaseException) -> bool:
        return isinstance(error, NotFound)

    async def _in_branch(self, call: StepCall) -> Checkpoint:
        return await call.commit(SUCCESS, "true")


class Publish(Operation):
    """The checkpoint is the publication, so a fork has exactly those before its cut."""

    def __init__(self, kind: str, stored: str) -> None:
        self.name = self.kind = kind
        self._stored = stored

    async def perform(self, call: StepCall) -> Checkpoint:
        return await call.commit(SUCCESS, self._stored)

    def load(self, stored: str, *, supplied: bool) -> None:
        return None


@overload
def receive(topic: str, timeout: Duration | None = None) -> Coroutine[object, None, Any]: ...
@overload
def receive(topic: str, timeout: Duration | None = None, *, type: type[T]) -> Coroutine[object, None, T]: ...
def receive(topic: str, timeout: Duration | None = None, *, type: Any = Any) -> Coroutine[object, None, Any]:
    """Wait for the next message on a topic, holding no worker.

    Args:
        topic: The topic that the sender names.
        timeout: The longest to wait. The default is for ever.
        type: Check the message and rebuild it as this type.

    Raises:
        ReceiveTimeout: No message came in time.

    Example:
        ```python
        approval = await forkflow.receive("approval", timeout=timedelta(days=2), type=Approval)
        ```
    """
    limit = None if timeout is None else seconds("receive's timeout", timeout, zero=True)
    codec = _message_codec(check_name("A topic", topic), type)
    task = this_task("forkflow.receive", "Receive in the workflow, and pass the message to the step.")
    receiving = new_call(Receive(topic, limit, codec), task, topic=topic).begin()

    async def receive() -> Any:
        return codec.load(await receiving)

    return receive()


def send(id: str, topic: str, value: Any = None, *, key: str | None = None) -> Coroutine[object, None, bool | None]:
    """Send `value` on `topic` to the workflow with this `id`, exactly once.

    A second message with the same `key` is ignored.

    Returns:
        False if that workflow has ended for good, so that nothing was sent, and otherwise True. A send that was
        recorded without an answer replays as None, so test with `is False`.

    Raises:
        NotFound: There is no such workflow.
        UnstorableValue: The value can't be stored.
    """
    stored = dump_message(id, topic, value, key)
    task = this_task("forkflow.send", "Use client.send there.")
    arguments = {"topic": topic, "id": id, "value": value, "key": key}
    return new_call(Send(arguments, stored), task, **arguments).begin()


def publish(key: str, value: Any) -> Coroutine[object, None, None]:
    """Set the `value` that `Handle.value` reads under this `key`. It works in a workflow and in a step.

    Raises:
        UnstorableValue: The value can't be stored.
    """
    return _publish("publish", check_name("A published value's key", key), value)


def emit(stream: str, item: Any) -> Coroutine[object, None, None]:
    """Append an `item` to a `stream`, which `Handle.stream` reads. It works in a workflow and in a step.

    If a step runs again and emits again, its new items replace those that it emitted before.

    Raises:
        UnstorableValue: The item can't be stored.
    """
    return _publish("emit", check_name("A stream's name", stream), item)


def dump_message(id: str, topic: str, value: Any, key: str | None) -> str:
    check_name("A workflow's id", id)
    check_name("A topic", topic)
    if key is not None:
        check_name("A message's key", key)
    text = dump_incoming(value, f"The message on topic {topic!r} can't be stored: message")
    return seal(encrypt_provisionally(text))  # only the call of `receive` knows where it has secrets


def _publish(kind: str, topic: str, value: Any) -> Coroutine[Any, Any, None]:
    stored = seal(dump_plain(value, f"The value for {topic!r} can't be stored: value"))
    if isinstance(step := scope.get(), StepCall):
        if is_on_loop(step.execution):
            return _note(step, kind, topic, stored)
        return run_from_thread(step.execution, partial(_note, step, kind, topic, stored))
    return new_call(Publish(kind, stored), this_task(f"forkflow.{kind}", "It works in steps too."), topic=topic).begin()


async def _note(step: StepCall, kind: str, topic: str, stored: str) -> None:
    """From inside a step: it belongs to the step's call, and is repeated if the step is."""
    execution, is_item = step.execution, kind == "emit"
    if not execution.is_closed and (execution.count_item() if is_item else execution.count_call()):
        note = step.next_checkpoint(NOTE, stored)
        replaced = _replaced_output(step, topic, note.seq) if is_item else None
        await execution.record(note._replace(kind=kind, topic=topic, undoes=replaced))


def _replaced_output(step: StepCall, stream: str, seq: int) -> int | None:
    """If this item is the first of an attempt, the seq of the first that the call's last such attempt emitted."""
    outputs = step.execution.history.outputs
    first, attempt = outputs.get((step.id, stream), (None, None))
    if attempt == step.attempt:
        return None
    outputs[step.id, stream] = seq, step.attempt
    return first


@lru_cache(maxsize=1024)
def _message_codec(topic: str, annotation: Any) -> Codec:
    return Codec(annotation, f"The message on topic {topic!r}", "message", checked=True, advice=_BAD_MESSAGE)
