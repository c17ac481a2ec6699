"""What a purge deleted, and what it had to keep."""

from collections.abc import Sequence
from typing import NamedTuple

MOST_KEPT = 1000

_REASONS = {
    "live": "a workflow in its tree hasn't ended",
    "in_doubt": "its tree has an effect whose outcome is unknown",
    "too_recent": "a workflow in its tree ended too recently",
    "unrecovered": "its tree has an unrecovered failure",
    "root_not_selected": "it goes only with the first workflow of its tree, {root_id!r}, which wasn't selected",
}


class Kept(NamedTuple):
    """A workflow that a purge had to keep. Its text says why in a sentence.

    Attributes:
        id: Its id.
        root_id: The first workflow of its tree.
        reason: "live", "in_doubt", "too_recent", "unrecovered" or "root_not_selected".
    """

    id: str
    root_id: str
    reason: str

    def __str__(self) -> str:
        return f"{self.id!r} stays, because {_REASONS[self.reason].format(root_id=self.root_id)}."


class Purged(int):
    """How many workflows were deleted. `kept` has the oldest of the matching ones that stay."""

    kept: Sequence[Kept] = ()
