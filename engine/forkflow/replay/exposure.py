"""Has plain text encrypted in the database when a workflow reads it as a secret."""

import asyncio
from contextvars import Context
from typing import TYPE_CHECKING

from forkflow.errors import MissingKey, UnstorableValue
from forkflow.model.exposed import Exposed

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution


def begin_encrypting(execution: "Execution", exposed: Exposed) -> "asyncio.Task[None] | None":
    """The execution doesn't end before this task does. Without a key, it is put aside until there is one."""
    if not execution.host.worker:
        return None
    try:
        if exposed.codec.encrypt_plain(exposed.stored) == exposed.stored:
            return None
    except UnstorableValue as error:
        execution.halt(MissingKey(str(error)))
        return None
    task = asyncio.Task(execution.host.encrypt(exposed), loop=execution.host.loop, context=Context())
    execution.work.wait_for(task)
    return task


async def encrypt_now(execution: "Execution", exposed: Exposed) -> None:
    """Never returns if the execution ends first."""
    if task := begin_encrypting(execution, exposed):
        await asyncio.shield(task)
    if not execution.turns.is_open:
        await execution.wait_until_cancelled()
