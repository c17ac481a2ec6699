"""The record of what operators did."""

import getpass
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from secrets import token_hex
from typing import NamedTuple

from forkflow.limits import check_name, check_text


@dataclass(frozen=True)
class ActionInfo:
    """Someone did `verb` to the thing of this `kind` that is named `subject`.

    Attributes:
        number: Later actions have higher ones.
        at: When.
        by: Who, or None where a recovery paused itself.
        reason: Why.
    """

    number: int
    at: datetime
    verb: str
    kind: str
    subject: str
    by: str | None
    reason: str | None


class NewAction(NamedTuple):
    id: str
    verb: str
    kind: str
    subject: str
    by: str | None
    reason: str | None


def new_action(verb: str, kind: str, subject: str, by: str | None, reason: str | None) -> NewAction:
    """Check a user's arguments."""
    return NewAction(
        token_hex(16),
        check_name("An action's verb", verb),
        check_name("An action's kind", kind),
        check_name("An action's subject", subject),
        whoami() if by is None else check_name("by", by),
        None if reason is None else check_text("reason", reason),
    )


@cache
def whoami() -> str:
    user = str(os.getuid())
    with suppress(KeyError, OSError):  # containers often run under a uid with no name
        user = getpass.getuser()
    return f"{user}@{socket.gethostname()}"
