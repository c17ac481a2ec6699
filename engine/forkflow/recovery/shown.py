"""What a plan showed, as text that another process can hold a later plan to."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import orjson

from forkflow.errors import InvalidArgument

_MOST_BYTES = 2**28


class Shown(NamedTuple):
    members: list[int]  # those that it would fork, in order
    versions: dict[str, dict[str, str]]  # by workflow, then source version
    calls: list[Any]  # those that it named by position

    def agrees_on_versions(self, other: "Shown") -> bool:
        return all(
            other.versions.get(workflow, {}).get(source, version) == version
            for workflow, chosen in self.versions.items()
            for source, version in chosen.items()
        )

    def dump(self) -> str:
        gaps = [after - before for before, after in pairwise([0, *self.members])]  # which compress well
        return urlsafe_b64encode(zlib.compress(orjson.dumps([gaps, self.versions, self.calls]), 1)).decode()

    @classmethod
    def load(cls, token: str) -> "Shown":
        try:
            gaps, versions, calls = orjson.loads(zlib.decompressobj().decompress(urlsafe_b64decode(token), _MOST_BYTES))
            chosen = {name: dict(each) for name, each in versions.items()}
            return cls(list(accumulate(map(int, gaps))), chosen, list(map(tuple, calls)))
        except (ValueError, TypeError, AttributeError, zlib.error):
            raise InvalidArgument("That isn't the token of a plan. Make the plan again.") from None
