"""Makes a blocking class of an async one by looking at its methods, so that the two can't drift apart."""

import asyncio
import inspect
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing
from functools import cache, partial, wraps
from itertools import islice
from types import AsyncGeneratorType, GenericAlias
from typing import Any

from forkflow.client.bridge import Bridge
from forkflow.errors import InvalidArgument
from forkflow.store.errands import ErrandResult, blocked_caller

_ITEMS_AT_ONCE = 500  # changing threads for each one would cost more than reading it

_ASYNC_PROTOCOLS = {
    "__aiter__": "__iter__",
    "__anext__": "__next__",
    "__aenter__": "__enter__",
    "__aexit__": "__exit__",
}
SPECIAL_METHODS = _ASYNC_PROTOCOLS | {name: name for name in ("__len__", "__contains__", "__getitem__")}


class Blocking:
    """Stands for an object of the async client. Its attributes are that object's."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, bridge: Bridge, wrapped: Any) -> None:
        self._bridge, self._wrapped = bridge, wrapped

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return _for_caller(self._bridge, getattr(self._wrapped, name))

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *(name for name in dir(self._wrapped) if not name.startswith("_"))}

    def __repr__(self) -> str:
        return repr(self._wrapped)

    def __bool__(self) -> bool:
        return bool(self._wrapped)


def methods_of(cls: type) -> dict[str, Callable[..., Any]]:
    found = inspect.getmembers_static(cls, inspect.isfunction)
    return {name: method for name, method in found if not name.startswith("_") or name in SPECIAL_METHODS}


def needs_wrapping(cls: type) -> bool:
    """Whether it is a class of Forkflow's that has something to await."""
    return cls.__module__.startswith("forkflow.") and _has_async_method(cls)


@cache
def _has_async_method(cls: type) -> bool:
    return any(
        name in _ASYNC_PROTOCOLS or inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
        for name, method in methods_of(cls).items()
    )


@cache
def blocking_class(cls: type) -> type[Blocking]:
    methods = {SPECIAL_METHODS.get(name, name): _blocking(name, method) for name, method in methods_of(cls).items()}
    about = {"__doc__": f"A `{cls.__name__}` whose calls block.", "__module__": "forkflow"}
    return type(f"Sync{cls.__name__}", (Blocking,), methods | about)


def _blocking(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    takes_stream = any("AsyncIterable" in str(each) for each in method.__annotations__.values())

    @wraps(method)
    def call(self: Blocking, /, *args: Any, **kwargs: Any) -> Any:
        if takes_stream:
            args = tuple(_read_by_caller(each) if _is_lazy(each) else each for each in args)
        try:
            result = self._bridge.call(partial(getattr(self._wrapped, name), *args, **kwargs))
        except StopAsyncIteration:
            raise StopIteration from None
        return self if result is self._wrapped else _for_caller(self._bridge, result)

    return call


def _for_caller(bridge: Bridge, value: Any) -> Any:
    if isinstance(value, AsyncGeneratorType):
        return _iterate(bridge, value)
    if type(value) is list and value and needs_wrapping(type(value[0])):
        return [_for_caller(bridge, each) for each in value]
    return blocking_class(type(value))(bridge, value) if needs_wrapping(type(value)) else value  # type: ignore[arg-type]


def _is_lazy(argument: object) -> bool:
    return isinstance(argument, Iterable) and not isinstance(argument, list | tuple)


async def _read_by_caller(source: Iterable[Any]) -> AsyncIterator[Any]:
    """It may run queries on a connection that belongs to the caller's thread, as a Django queryset does."""
    caller = blocked_caller.get()
    assert caller
    items = await caller.run(partial(iter, source))
    while batch := await caller.run(lambda: list(islice(items, _ITEMS_AT_ONCE))):
        for item in batch:
            yield item


def _iterate(bridge: Bridge, source: AsyncGenerator[Any, None]) -> Iterator[Any]:
    pid, home = os.getpid(), bridge.home()
    reader = bridge.call(partial(_ReadAhead, source))
    try:
        while os.getpid() == pid:
            for outcome in bridge.call(reader.take):
                if outcome is None:
                    return
                yield _for_caller(bridge, outcome.unwrap())
        raise InvalidArgument("This iterator was begun before the process forked. Ask the client for a new one.")
    finally:
        if os.getpid() == pid:
            home.soon(reader.task.cancel)


class _ReadAhead:
    def __init__(self, source: AsyncGenerator[Any, None]) -> None:
        self._ready: asyncio.Queue[ErrandResult[Any] | None] = asyncio.Queue(_ITEMS_AT_ONCE)  # None is the end
        self.task = asyncio.create_task(self._read(source))

    async def take(self) -> list[ErrandResult[Any] | None]:
        """Wait for one item, and give all that are ready."""
        return [await self._ready.get(), *(self._ready.get_nowait() for _ in range(self._ready.qsize()))]

    async def _read(self, source: AsyncGenerator[Any, None]) -> None:
        try:
            async with aclosing(source):
                async for item in source:
                    await self._ready.put(ErrandResult(item))
        except Exception as error:
            await self._ready.put(ErrandResult(error=error))
        else:
            await self._ready.put(None)
