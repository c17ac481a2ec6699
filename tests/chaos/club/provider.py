"""The world outside the club's database: a file for each order, which ignores idempotency keys."""

import os
from pathlib import Path

from tests.chaos.ledger import Ledger, entry_for

FOLDER = "provider"


def request(label):
    """Called in a step."""
    _file_of(label).append(entry_for("charged", label))


def has_happened(label):
    """Called in a `verify` function. From now on the provider refuses earlier executions, which may only be frozen."""
    (file := _file_of(label)).append(entry_for("void", label))
    return label in effects_in(file.entries())


def effects_in(entries):
    """The labels of the requests that took effect, in order."""
    asked_by, effects = {}, []
    for entry in entries:
        if entry.event == "void":
            asked_by[entry.label] = max(entry.entered, asked_by.get(entry.label, 0))
        elif entry.entered >= asked_by.get(entry.label, 0):
            effects.append(entry.label)
    return effects


def _file_of(label):
    """A label is an order's id, a space, and what is done for it."""
    return Ledger(Path(os.environ["CHAOS_FOLDER"], FOLDER, label.partition(" ")[0]))
