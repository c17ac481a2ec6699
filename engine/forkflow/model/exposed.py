"""A stored value that has plain text where its receiver's annotation has a secret."""

from typing import NamedTuple

from forkflow.model.checkpoint import Claim
from forkflow.values.codec import Codec


class Exposed(NamedTuple):
    """It is the workflow's input, unless it has the seq of a supplied result or the number of a message."""

    claim: Claim
    codec: Codec
    stored: str
    seq: int | None = None
    topic: str = ""
    message: int | None = None
