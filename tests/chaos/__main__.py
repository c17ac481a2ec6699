import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated

from tests.chaos.checks import check
from tests.chaos.faults import FAULTS, faults_named
from tests.chaos.report import report
from tests.chaos.rig import at_least, run_command
from tests.chaos.stage import Plan, play


def chaos(
    *,
    seed: int = 1,
    workflows: Annotated[int, at_least(1)] = 100_000,
    faults: Annotated[int, at_least(0)] = 120,
    only: str = "",
    workers: Annotated[int, at_least(2)] = 3,
    minutes: Annotated[float, at_least(1)] = 60,
):
    """Run a mixed workload under faults, on a PostgreSQL of its own, and check what happened.

    Parameters
    ----------
    seed
        Decides the orders, the faults, their victims and their lengths.
    workflows
        How many to start at least. More are added where a fault would find nothing in flight.
    faults
        How many faults to land.
    only
        Land only the faults with this in their name, such as SIGSTOP or PostgreSQL.
    workers
        How many worker processes run at once.
    minutes
        The run fails if it isn't over by then.
    """
    if not (kinds := faults_named(only)):
        sys.exit(f"No fault has {only!r} in its name. They are: {'; '.join(fault.name for fault in FAULTS)}.")
    plan = Plan(seed, workflows, faults, workers, kinds, time_limit=60 * minutes)
    folder = Path(mkdtemp(prefix="forkflow-chaos-"))
    print(f"Seed {seed}. The ledger and the logs are in {folder}, and stay there unless the run passes.", flush=True)
    evidence = play(plan, folder, partial(print, flush=True))
    violations = check(evidence)
    print(f"\n{report(evidence, violations)}")
    if violations:
        with (folder / "audit").open("w") as audit:
            audit.writelines(f"{event.run and evidence.runs[event.run].id} {event}\n" for event in evidence.events)
        sys.exit(f"\nThe run failed. The ledger, the audit and the logs are in {folder}.")
    shutil.rmtree(folder)


run_command("python -m tests.chaos", chaos)
