"""Turns an error into a message and an exit code."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import getitem

from cyclopts import CycloptsError, UnusedCliTokensError

from forkflow import ControlRefused, ForkflowError, ForkRefused, IdConflict, InvalidArgument, NotFound, UnstorableValue
from forkflow_console.commands import cli
from forkflow_console.exits import Exit
from forkflow_console.terminal.screen import Screen
from forkflow_console.text import nearest


class Refused(ForkflowError):
    """The command stopped before it changed anything."""


_CODES: dict[type[Exception], Exit] = {
    ControlRefused: Exit.REFUSED,
    CycloptsError: Exit.USAGE,
    InvalidArgument: Exit.USAGE,
    UnstorableValue: Exit.USAGE,
    NotFound: Exit.NOT_FOUND,
    Refused: Exit.REFUSED,
    ForkRefused: Exit.REFUSED,
    IdConflict: Exit.REFUSED,
}


def report(error: Exception) -> Exit:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), Exit.ERROR)
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        message = _unexpected(error.unused_tokens[0], error.command_chain or ())
    else:
        message = error.problem if isinstance(error, ForkflowError) else str(error)
    if isinstance(error, CycloptsError):  # it quotes what was typed, as in --ulr=postgresql://me:secret@host
        message = re.sub(r"(postgres(?:ql)?://|password=)\S+", r"\1…", message)
    Screen(stderr=True).block(f"forkflow: {message}", "red")
    return code


def _unexpected(word: str, command: Sequence[str]) -> str:
    """`forkflow queues pase` gets here, since `queues` is a whole command by itself."""
    name = " ".join(["forkflow", *command])
    hint = nearest(word, reduce(getitem, command, cli)) or f"See `{name} --help`."
    return f"`{name}` doesn't take {word!r}. {hint}"
