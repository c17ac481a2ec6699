"""What one command works with: a client, places to print, and the flags that lead back to the same database."""

import os
import re
import signal
import sys
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path

import forkflow
from forkflow_console.options import DEFAULT_SCHEMA
from forkflow_console.terminal.documents import print_document
from forkflow_console.terminal.errors import Refused
from forkflow_console.terminal.flags import Flag, command_line
from forkflow_console.terminal.screen import Screen

_PASSWORD = re.compile(r"(?P<user>^\w+://[^:/@]*):[^/?]*(?=@)|(?<=[?&])\w*password=[^&]*&?")


class Session:
    def __init__(self, client: forkflow.Client, url: str | None, schema: str, *, json: bool) -> None:
        self.client, self.json = client, json
        self.err = Screen(stderr=True)
        self.out = self.err if json else Screen()  # standard output holds one JSON document and nothing else
        self._database: list[Flag] = [] if schema == DEFAULT_SCHEMA else [("--schema", schema)]
        self._has_password = bool(url and _PASSWORD.search(url))
        self._has_offered = False
        if url is not None:
            self._database.append(("--url", _PASSWORD.sub(r"\g<user>", url).rstrip("?&")))

    def command(self, command: str, argument: str | None = None, flags: Iterable[Flag] = ()) -> str:
        """A command line for this same database."""
        self._has_offered = True
        return command_line(command, argument, [*flags, *self._database])

    def offer(
        self, purpose: str, command: str, argument: str | None = None, flags: Iterable[Flag] = (), *, indent: int = 0
    ) -> None:
        self.out.offer(purpose, self.command(command, argument, flags), indent=indent)

    def document(self, data: object) -> None:
        if self.json:
            print_document(data)

    def show(self, data: object, view: Callable[[], None]) -> None:
        """Prints the data as JSON if that was asked for, and otherwise the view of it."""
        if self.json:
            print_document(data)
        else:
            view()

    def confirm(self, question: str, *, yes: bool, stdin_is_data: bool = False) -> None:
        """Returns only if the answer is yes."""
        if yes:
            return
        if not (sys.stderr if stdin_is_data else sys.stdin).isatty():
            raise Refused("Nothing was changed, since there is no terminal to ask on. Add --yes to go ahead.")
        with Path("/dev/tty").open() if stdin_is_data else nullcontext(sys.stdin) as keyboard, _interruptible():
            print(f"\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
            answer = keyboard.readline()
        if answer.strip().casefold() not in ("y", "yes"):
            raise Refused("Nothing was changed.")

    def explain_offers(self) -> None:
        if self._has_offered and self._has_password:
            self.err.say(("These commands leave out the password. Set PGPASSWORD, or FORKFLOW_DATABASE_URL.", "dim"))


@asynccontextmanager
async def open_session(url: str | None, schema: str, json: bool, *, migrate: bool = False) -> AsyncIterator[Session]:
    """Only the local database is set up unasked. Elsewhere a mistyped URL or schema would look empty and healthy."""
    is_local = url is None and "FORKFLOW_DATABASE_URL" not in os.environ and schema == DEFAULT_SCHEMA
    warnings.simplefilter("ignore", forkflow.NoLiveWorkerWarning)  # commands print these in their own way
    async with forkflow.connect(url, schema=schema, migrate=migrate or is_local) as client:
        session = Session(client, url, schema, json=json)
        try:
            yield session
        finally:
            session.explain_offers()


@contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio answers Ctrl-C by cancelling a task, which a blocking read wouldn't notice."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
