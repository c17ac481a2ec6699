"""Lets a step or workflow pass for the `async def` that it acts as."""

from types import CodeType


async def _model(*args: object, **kwargs: object) -> None: ...


class LooksAsync:
    """Decorators choose their wrapper by `inspect.iscoroutinefunction`, which reads these attributes.

    A blocking wrapper would be over before the call was awaited, and so would do nothing.
    """

    __defaults__ = __kwdefaults__ = None

    @property
    def __code__(self) -> CodeType:
        return _model.__code__
