"""Offers the fork commands that suit a failure or a refusal."""

import json
from collections.abc import Sequence

from forkflow import FailureGroup, Remedy, WorkerInfo, WorkflowInfo
from forkflow_console.planning import kept_beside_remedy
from forkflow_console.terminal.flags import FORK_FLAGS, Flag, Unquoted, as_flags, flag_name, quote
from forkflow_console.terminal.session import Session
from forkflow_console.text import FORK_FIELDS, blanks, fork_options_to_fields, is_assignable, suits_many

EARLIER_STEP = "If an earlier step is at fault, add --from-step STEP."


def offer_remedies(session: Session, remedies: Sequence[Remedy], id: str | None, typed: list[Flag]) -> None:
    """Without `id` they are for a bulk fork."""
    replaced = {flag_name(name, FORK_FLAGS) for name in FORK_FIELDS if name not in kept_beside_remedy(in_bulk=not id)}
    kept = [flag for flag in typed if flag[0] not in replaced and not (id and flag[0] == "--unset-input")]
    for remedy in remedies:
        purpose = remedy.consequence.rstrip(".") + " (may repeat an effect)" * remedy.repeats_effects
        if remedy.workflow_id:
            session.offer(purpose, "fork", remedy.workflow_id, remedy_flags(remedy))
        elif id or suits_many(remedy):
            session.offer(purpose + ("" if id else ", for all of them"), "fork", id, [*kept, *remedy_flags(remedy)])


def remedy_flags(remedy: Remedy) -> list[Flag]:
    return [
        *as_flags(fork_options_to_fields(remedy.options), FORK_FLAGS),
        *(("--unset-input", name) for name in blanks(remedy.options, "input")),
        *(("--set-result", _blank_result(step)) for step in blanks(remedy.options, "results")),
    ]


def _blank_result(step: str) -> Unquoted:
    if not is_assignable(step):
        return Unquoted(quote(f"{{{json.dumps(step)}:") + "<result>'}'")
    return Unquoted(quote(f"{step}=") + "<result>")


def offer_forks(
    session: Session,
    purpose: str,
    id: str | None,
    flags: list[Flag],
    workers: list[WorkerInfo],
    failure: FailureGroup | WorkflowInfo,
    *,
    indent: int = 0,
) -> None:
    """One command for each live version, where there is a choice."""
    live = live_versions(workers, failure.workflow)
    if live in ([], [failure.version]) or failure.version is None:
        session.offer(purpose, "fork", id, flags, indent=indent)
        return
    for version in sorted(live, key=lambda version: version == failure.version):
        again = " again" if version == failure.version else ""
        session.offer(f"{purpose} onto {version}{again}", "fork", id, [*flags, ("--version", version)], indent=indent)


def live_versions(workers: list[WorkerInfo], workflow: str) -> list[str]:
    return sorted({worker.version for worker in workers if workflow in worker.workflows})
