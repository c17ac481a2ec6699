"""Stands in for the client of a courier's API."""

from typing import Self


class Courier:
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """A real client would close its connections here."""

    async def book(self, order: int) -> str:
        """Returns a tracking number."""
        return f"TRACK-{order:06}"
