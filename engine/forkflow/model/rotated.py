"""What a rotation of keys did."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rotated:
    rewritten: int  # values that another key had encrypted, and the first key now has
    unreadable: int  # values with a part that no key opens, which stays as it was
