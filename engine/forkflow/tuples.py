"""Named tuples are made for every step, and calling their class takes three times as long as it need."""

from collections.abc import Callable
from types import MethodType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def constructor(cls: Callable[P, T]) -> Callable[P, T]:
    """A function that takes what the class takes."""
    return MethodType(cls.__new__, cls)
