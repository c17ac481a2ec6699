"""A password that may change while the process runs."""

import asyncio
import inspect
import os
import pkgutil
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import TypeAlias

from forkflow.errors import DatabaseError, DatabaseUnavailable, InvalidArgument
from forkflow.store.url import Url

FUNCTION_VARIABLE = "FORKFLOW_PASSWORD_FUNCTION"

PasswordFunction: TypeAlias = Callable[[], str] | Callable[[], Awaitable[str]]
Password: TypeAlias = str | PasswordFunction | None


class PasswordSource:
    """`given` comes first, then the URL's password, the function that the environment names, and PGPASSWORD."""

    def __init__(self, url: Url, given: Password = None) -> None:
        if not (given is None or isinstance(given, str) or callable(given)):
            raise InvalidArgument(f"password takes text, or a function that returns it, not {type(given).__name__}.")
        self._source = given or url.options.get("password") or _named_function() or os.environ.get("PGPASSWORD")
        self._seconds = int(url.options["connect_timeout"])
        self._home: asyncio.AbstractEventLoop | None = None
        self.rotates = callable(self._source)

    async def get(self) -> str | None:
        """Ask for each new connection. None leaves it to the password file."""
        if not callable(self._source):
            return self._source
        try:
            async with asyncio.timeout(self._seconds):
                # In an empty context, so that the function doesn't take itself for part of a caller's workflow.
                password = await Context().run(asyncio.create_task, self._call(self._source))
        except Exception as error:
            # Only its class, since the message may hold a secret.
            raise DatabaseUnavailable(
                f"The function that gives the database's password failed with {type(error).__name__}. "
                f"It is called with no arguments, and has {self._seconds} seconds."
            ) from None
        if not isinstance(password, str):
            raise DatabaseError(
                f"The function that gives the database's password must return str, not {type(password).__name__}."
            )
        return password

    async def _call(self, function: PasswordFunction) -> object:
        # A worker's lease connects from a loop of its own, where the function's HTTP client wouldn't work.
        if not (self._home and self._home.is_running()):
            self._home = asyncio.get_running_loop()
        answer = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
        if not inspect.isawaitable(answer):
            return answer
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_awaited(answer), self._home))


async def _awaited(answer: Awaitable[object]) -> object:
    return await answer


def _named_function() -> PasswordFunction | None:
    if not (name := os.environ.get(FUNCTION_VARIABLE)):
        return None
    advice = f"{FUNCTION_VARIABLE} must name a function, as in billing.secrets:database_password"
    try:
        function: PasswordFunction = pkgutil.resolve_name(name)
    except (ValueError, ImportError, AttributeError) as error:
        # A name without a colon may be the password itself, set by mistake.
        cause = f": {error}" if ":" in name and not isinstance(error, ValueError) else ""
        raise DatabaseError(f"{advice}{cause}.") from None
    if not callable(function):
        raise DatabaseError(f"{advice}, not a {type(function).__name__}.")
    return function
