"""An item of a stream, with its place in it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class StreamItem(Generic[T_co]):
    """What `handle.stream(name, with_offsets=True)` yields.

    Attributes:
        value: What was emitted.
        offset: Pass it as `after=` to go on from the next item. Offsets rise, and have gaps.
        replaces: The offsets of earlier items that no longer stand, since their step has started its output again.
    """

    value: T_co
    offset: int
    replaces: tuple[int, ...] = ()
