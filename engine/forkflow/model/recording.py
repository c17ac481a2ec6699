"""An exported history."""

from dataclasses import dataclass

from forkflow.model.checkpoint import Checkpoint
from forkflow.model.status import Status


@dataclass(frozen=True, kw_only=True)
class Recording:
    """One workflow as it stood when it was exported. Values are in their stored form."""

    id: str
    workflow: str
    version: str | None
    status: Status
    input: str
    result: str | None
    error: str | None
    failed_step: str | None
    generation: int
    alike_since: int  # from this generation on, its lineage has had this version and this input
    trusted_below: int
    continued: int = 0
    fair_key: str = ""
    first_attributes: str | None = None
    salt: str | None = None  # for the digests of secrets, encrypted
    checkpoints: list[Checkpoint]
