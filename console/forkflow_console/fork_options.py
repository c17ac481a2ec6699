"""The flags of `forkflow fork`, as they were typed."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from forkflow_console.options import DryRun, Timeout, Yes, option

_HOW = Group("How to fork", sort_key=2)
_BULK = Group("How carefully, in bulk", sort_key=3)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Changes:
    from_step: Annotated[
        str | None, option("Run again from this step, by name or position. Default: where it failed.", "STEP", _HOW)
    ] = None
    version: Annotated[
        str | None,
        option("Run on this version. Default: its own if that is live, else the only live one.", "VERSION", _HOW),
    ] = None
    every_call: Annotated[bool, option("Cut at every call of --from-step, not only the failed ones.", None, _HOW)] = (
        False
    )
    rerun: Annotated[list[str] | None, option("Let this `once` step run again.", "STEP", _HOW)] = None
    rerun_doubts: Annotated[
        list[str] | None, option("None of its calls in doubt took effect: run them again.", "STEP", _HOW)
    ] = None
    undone: Annotated[list[str] | None, option("This step's effect was undone: do it again.", "STEP", _HOW)] = None
    undone_all: Annotated[
        list[str] | None, option("All this step's effects were undone: do them again.", "STEP", _HOW)
    ] = None
    discard: Annotated[list[str] | None, option("This step ran after the failure and undid nothing.", "STEP", _HOW)] = (
        None
    )
    allow_new: Annotated[
        list[str] | None, option("Let this step make effects beside unclaimed ones.", "STEP", _HOW)
    ] = None
    results: Annotated[
        list[str] | None, option("Set a result: `step=value`, `step.field=value`.", "PAIR", _HOW, "--set-result")
    ] = None
    input: Annotated[
        list[str] | None, option("Set input: `name=value`, `name.field=value`.", "PAIR", _HOW, "--set-input")
    ] = None
    unset_input: Annotated[list[str] | None, option("Remove a parameter.", "NAME", _HOW)] = None
    results_from: Annotated[str | None, option("A JSON file of results, by workflow id and step.", "FILE", _HOW)] = None
    input_from: Annotated[str | None, option("A JSON file of parameters, by workflow id and name.", "FILE", _HOW)] = (
        None
    )
    trust_checkpoints: Annotated[bool, option("Reuse results whose arguments have changed.", None, _HOW)] = False
    branch: Annotated[bool, option("Experiment: replace nothing, and stop before `once` steps.", None, _HOW)] = False
    cancel: Annotated[bool, option("Cancel a workflow that is still live, and fork it.", None, _HOW)] = False
    new_queue: Annotated[str | None, option("Put the fork in this queue.", "NAME", _HOW)] = None
    new_timeout: Annotated[str | None, option("Give the fork this timeout.", "DURATION", _HOW)] = None
    new_priority: Annotated[str | None, option("Give the fork this priority.", "N", _HOW)] = None
    reason: Annotated[str | None, option("Why, for the record.", "TEXT", _HOW)] = None
    by: Annotated[str | None, option("Who, for the record. Default: user@host.", "NAME", _HOW)] = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Caution:
    canary: Annotated[str | None, option("Try this many first, and pause if they fail.", "N", _BULK)] = None
    canary_timeout: Annotated[str | None, option("Pause if they take longer. Default: 10m.", "DURATION", _BULK)] = None
    max_failure_rate: Annotated[
        str | None, option("Pause when more than this fails. Default: 5% with a canary.", "PERCENT", _BULK)
    ] = None
    rate: Annotated[str | None, option("Fork no faster than this: 50/s, 100/m.", "RATE", _BULK)] = None
    hold_before: Annotated[str | None, option("Park each fork before this step until you release.", "STEP", _BULK)] = (
        None
    )


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Conduct:
    dry_run: DryRun = False
    yes: Yes = False
    ignore_problems: Annotated[bool, option("Fork although the plan doesn't fit the code.")] = False
    no_wait: Annotated[bool, option("Return once the forks are enqueued.")] = False
    timeout: Timeout = None
    replay: Annotated[str, option("How many forks the plan replays on a worker, or all. Default: 100.", "N")] = "100"


NO_CHANGES, NO_CAUTION, USUAL_CONDUCT = Changes(), Caution(), Conduct()


_EXPORT = Group("Reading the export", sort_key=2)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Export:
    step: Annotated[str | None, option("The step to settle, if several are in doubt.", "STEP", _EXPORT)] = None
    key_column: Annotated[str | None, option("The column to match. Default: idempotency key.", "NAME", _EXPORT)] = None
    match: Annotated[
        str | None,
        option("What that column holds instead: workflow_id, or an argument such as `invoice.id`.", "FIELD", _EXPORT),
    ] = None
    where: Annotated[list[str] | None, option("The rows that took effect: `status=succeeded`.", "PAIR", _EXPORT)] = None
    every_row: Annotated[bool, option("Every row took effect.", None, _EXPORT)] = False
    result: Annotated[
        list[str] | None,
        option("The column with the step's result, or `field=column` for each field.", "COLUMN", _EXPORT),
    ] = None
    no_result: Annotated[bool, option("The step returns nothing.", None, _EXPORT)] = False
    rerun_missing: Annotated[
        bool, option("Fork only the workflows with a call that the export lacks, and run that again.", None, _EXPORT)
    ] = False


USUAL_EXPORT = Export()
