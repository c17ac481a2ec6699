"""What a rotation of keys did."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rotated:
    """What `Client.rotate_keys` did.

    Attributes:
        rewritten: How many values another key had encrypted, and the first key now has.
        unreadable: How many have a part that no key opens, which stays as it was.
    """

    rewritten: int
    unreadable: int
