"""The world outside the database: one file to which every process appends its side effects.

Each entry is one append, so entries are in the order that they happened, and a kill loses none.
"""

import json
import os
import time
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import NamedTuple

import forkflow

_entered = ContextVar("entered")


class Entry(NamedTuple):
    event: str  # "began" or "ended" for a step; "charged" or "void" at the payment provider
    workflow_id: str
    at: float
    label: str = ""  # of the call, which is also its result
    process: str = ""
    entered: float = 0.0  # when that process entered the workflow's function; this tells executions apart
    attempt: int = 0
    after: str | None = None  # the label of an earlier call, whose result this one was given
    idempotency_key: str = ""


def entering(workflow):
    @wraps(workflow)
    async def enter(*args, **kwargs):
        _entered.set(time.time())
        return await workflow(*args, **kwargs)

    return enter


def entry_for(event, label, after=None):
    """Called in a step."""
    step, process = forkflow.current(), os.environ["CHAOS_PROCESS"]
    details = (label, process, _entered.get(), step.attempt, after, step.idempotency_key)
    return Entry(event, step.workflow_id, time.time(), *details)


def note(event, label, after=None):
    Ledger(os.environ["CHAOS_LEDGER"]).append(entry_for(event, label, after))


class Ledger:
    def __init__(self, path):
        self.path = Path(path)
        self._provider = Provider()
        self._read_to = 0

    def append(self, entry):
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{json.dumps(entry)}\n".encode())

    def entries(self):
        with self.path.open() as file:
            return [Entry(*json.loads(line)) for line in file]

    def void(self, workflow_id):
        """Have the provider refuse this workflow from now on, and say whether it has charged.

        Asking alone wouldn't do: a frozen worker may yet send its request.
        """
        self.append(Entry("void", workflow_id, time.time()))
        with self.path.open("rb") as file:
            file.seek(self._read_to)
            while workflow_id not in self._provider.voided and (line := file.readline()):
                if line.startswith((b'["charged"', b'["void"')):
                    self._provider.receive(Entry(*json.loads(line)))
            self._read_to = file.tell()
        return any(charge.workflow_id == workflow_id for charge in self._provider.charges)


class Provider:
    """A payment provider that ignores idempotency keys, so nothing but Forkflow stops a second charge."""

    def __init__(self, entries=()):
        self.charges = []
        self.voided = set()
        for entry in entries:
            self.receive(entry)

    def receive(self, entry):
        if entry.event == "void":
            self.voided.add(entry.workflow_id)
        elif entry.event == "charged" and entry.workflow_id not in self.voided:
            self.charges.append(entry)
