"""Offers the fork commands that suit a failure or a refusal."""

from forkflow import FailureGroup, WorkerInfo, WorkflowInfo
from forkflow_console.terminal.advice import remedies
from forkflow_console.terminal.flags import Flag
from forkflow_console.terminal.session import Session

EARLIER_STEP = "If an earlier step is at fault, add --from-step STEP."

_PURPOSES = {
    "--set-result": "If the step took effect, fill in its result",
    "--rerun": "If the step should run again, even at the risk of a second effect",
    "--discard": "If going on is right all the same",
    "--cancel": "To cancel and fork",
    "--branch": "To experiment on a branch",
    "--from-step": "To run that step again",
    "--trust-checkpoints": "To keep the recorded result",
}


def offer_remedies(session: Session, advice: str, id: str | None, flags: list[Flag]) -> bool:
    """Without `id` they are for a bulk fork, where one result can't be assumed to suit everyone."""
    ways = [way for way in remedies(advice) if way[0][0] in _PURPOSES and (id or way[0][0] != "--set-result")]
    for way in ways:
        kept = [flag for flag in flags if flag not in way and not flag[0] == way[0][0] == "--from-step"]
        session.offer(_PURPOSES[way[0][0]] + ("" if id else ", for all of them"), "fork", id, [*kept, *way])
    return bool(ways)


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
