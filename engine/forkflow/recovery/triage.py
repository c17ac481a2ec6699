"""Unrecovered failures, grouped by cause."""

from dataclasses import dataclass, replace
from datetime import datetime

from forkflow.model.filter import Filter
from forkflow.model.status import Status
from forkflow.store.database import Database
from forkflow.store.queries import triage as queries
from forkflow.values.causes import describe_cause


@dataclass(frozen=True)
class FailureGroup:
    """Unrecovered failures with one cause.

    Attributes:
        workflow: Their name.
        version: Their version.
        failed_step: The step that failed.
        error: The type of the error.
        pattern: Its message, with `<id>` and `<n>` in place of ids and numbers.
        count: How many there are.
        first_seen: When the first failed.
        last_seen: When the last did.
        sample_ids: The ids of a few.
        filter: Selects exactly this group.
        status: ERROR, or CANCELLED for forks that were cancelled, which keep the cause that they were made for.
    """

    workflow: str
    version: str | None
    failed_step: str | None
    error: str
    pattern: str
    count: int
    first_seen: datetime
    last_seen: datetime
    sample_ids: list[str]
    filter: Filter
    status: Status


async def triage(database: Database, within: Filter) -> list[FailureGroup]:
    within = replace(within, unrecovered=True)
    groups = []
    for row in await queries.failures(database, where=within.conditions()):
        if row.error and (row.cause is not None or row.status == Status.ERROR):
            error, pattern = describe_cause(row.error, row.first_id)
        elif row.cause is None:
            error, pattern = "WorkflowCancelled", "The fork was cancelled."
        else:
            error, pattern = (
                "OutcomeUnknown",
                f"It was cancelled during {row.failed_step!r}, which may have taken effect.",
            )
        own = replace(within, status=Status(row.status), cause=f"{(row.cause or 0) % 2**64:016x}")
        workflow, version = row.workflow, row.version
        groups.append(
            FailureGroup(
                workflow=workflow,
                version=version or None,
                failed_step=row.failed_step,
                error=error,
                pattern=pattern,
                count=row.size,
                first_seen=row.first_seen,
                last_seen=row.last_seen,
                sample_ids=row.sample_ids,
                filter=replace(own, workflow=workflow, version=version or within.version),
                status=Status(row.status),
            )
        )
    return groups
