"""Runs middleware around some work, and lets none of it change how that work ended.

The work gets a context of its own, so a variable that middleware sets is never seen by what follows. A replayed step
runs no middleware, so its workflow would see that variable on the first run alone.
"""

import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from typing import Any, Self, TypeVar

from forkflow.log import logger, without_messages
from forkflow.model.attributes import dump_attributes, load_attributes
from forkflow.model.middleware import Starting, Wrappers
from forkflow.model.start import Start

T = TypeVar("T")

_DONE = object()


class NotAttempted(Exception):
    """Middleware raised `error` before its `yield`, so the work didn't run."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Entered:
    """Blocking middleware that has run up to its `yield`. It raises what that raised."""

    def __init__(self, wrappers: Wrappers, subject: object) -> None:
        self.context = copy_context()
        self._generators: list[Generator[None]] = []
        try:
            for wrapper in wrappers:
                if self.context.run(next, generator := wrapper(subject), _DONE) is not _DONE:
                    self._generators.append(generator)
        except BaseException as error:
            self.leave(error)
            raise

    def leave(self, error: BaseException | None) -> None:
        while self._generators:
            self.context.run(_leave, self._generators.pop(), error)


class EnteredStart(Entered):
    """`start` is what to insert, with the changes that the middleware made."""

    def __init__(
        self, wrappers: Wrappers, start: Start, *, parent: str | None = None, is_in_batch: bool = False
    ) -> None:
        run, call = start
        starting = Starting(
            workflow=run.workflow,
            workflow_id=run.id,
            key=run.key,
            attributes=load_attributes(run.attributes),
            parent=parent,
            is_in_batch=is_in_batch,
        )
        super().__init__(wrappers, starting)
        try:
            attributes = dump_attributes(starting.attributes)
        except BaseException as error:
            self.leave(error)
            raise
        self.start = Start(run._replace(attributes=attributes, trace=starting.trace), call)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self.leave(error)


def around(wrappers: Wrappers, subject: object, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
    """For middleware that may be async. Raises NotAttempted for an error before the work."""
    return _in_context(copy_context(), _around(wrappers, subject, work))


async def _around(wrappers: Wrappers, subject: object, work: Callable[[], Awaitable[T]]) -> T:
    generators, has_begun = [], False
    try:
        for wrapper in wrappers:
            generator = wrapper(subject)
            if (
                await anext(generator, _DONE) if inspect.isasyncgen(generator) else next(generator, _DONE)
            ) is not _DONE:
                generators.append(generator)
        has_begun = True
        result = await work()
    except GeneratorExit:  # the garbage collector's, which allows no await
        raise
    except BaseException as error:
        await _leave_all(generators, error)
        if has_begun or not isinstance(error, Exception):
            raise
        raise NotAttempted(error) from None
    await _leave_all(generators, None)
    return result


async def _leave_all(generators: list[Any], error: BaseException | None) -> None:
    for generator in reversed(generators):
        if not inspect.isasyncgen(generator):
            _leave(generator, error)
            continue
        with _outcome_stands(generator, error):
            await (anext(generator) if error is None else generator.athrow(error))
            await generator.aclose()
            raise RuntimeError("It yielded twice.")


def _leave(generator: Generator[None], error: BaseException | None) -> None:
    with _outcome_stands(generator, error):
        next(generator) if error is None else generator.throw(error)
        generator.close()
        raise RuntimeError("It yielded twice.")


@contextmanager
def _outcome_stands(generator: Any, error: BaseException | None) -> Iterator[None]:
    trace = error.__traceback__ if error is not None else None
    try:
        yield
    except (StopIteration, StopAsyncIteration):
        pass
    except BaseException as raised:
        if raised is not error:
            if not isinstance(raised, Exception):  # such as a cancellation
                raise
            name = generator.__qualname__
            logger().error("Middleware failed after its yield", middleware=name, exception=without_messages(raised))
    finally:
        if error is not None:
            error.with_traceback(trace)  # which is evidence of whether an effect may have happened


@types.coroutine
def _in_context(context: Context, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await it in another context, but in this task, whose cancellations and timeouts are then its own."""
    resume: Callable[[Any], Any] = coroutine.send
    value: Any = None
    while True:
        try:
            waiting_for = context.run(resume, value)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        finally:
            value = None  # an exception's traceback holds this frame
        try:
            resume, value = coroutine.send, (yield waiting_for)
        except BaseException as error:
            resume, value = coroutine.throw, error
