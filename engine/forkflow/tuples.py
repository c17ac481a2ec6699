"""Named tuples are made for every step, so hot paths call `__new__` directly, which is quicker than the class."""

from collections.abc import Callable
from types import MethodType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def constructor(cls: Callable[P, T]) -> Callable[P, T]:
    """A function that makes the named tuple from the same arguments as its class."""
    return MethodType(cls.__new__, cls)
