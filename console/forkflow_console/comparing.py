"""A fork beside its source: the workflows themselves, their steps, and where long results differ."""

from dataclasses import dataclass

from forkflow import Change, Client, Folded, Status, StepComparison, StepStatus, WorkflowInfo
from forkflow_console.text import format_value, shorten
from forkflow_console.text.differences import Difference, differences

_FETCHED_BYTES = 2**20  # of one value
_FETCHED_STEPS = 20
_WIDTH = 120


@dataclass(frozen=True)
class Comparison:
    source: WorkflowInfo
    fork: WorkflowInfo
    differences: list[Difference]  # in their versions, inputs and outcomes
    steps: list[StepComparison]
    _in_long_results: dict[int, list[Difference]]  # by the position in the fork

    def differences_in(self, step: StepComparison) -> list[Difference]:
        """Only for results that are too long to be shown whole."""
        return self._in_long_results.get(step.fork.position, []) if step.fork else []


async def compare(client: Client, id: str, source_id: str | None, fold: int) -> Comparison:
    steps, fork = await client.compare(id, source_id, fold=fold), await client.get(id, fold=_FETCHED_BYTES)
    source = await client.get(source_id or fork.forked_from or "", fold=_FETCHED_BYTES)
    long = [
        (step.source, step.fork)
        for step in steps
        if step.change in (Change.CHANGED, Change.SUPPLIED)
        and step.source
        and step.fork
        and step.source.status == step.fork.status == StepStatus.SUCCESS
        and any(isinstance(each.result, Folded) for each in (step.source, step.fork))
    ]
    in_long_results = {}
    for before, after in long[:_FETCHED_STEPS]:
        (was,) = await client.steps(source.id, start=before.position, limit=1, fold=_FETCHED_BYTES)
        (now,) = await client.steps(id, start=after.position, limit=1, fold=_FETCHED_BYTES)
        in_long_results[after.position] = _between("", was.result, now.result)
    found = [Difference("version", source.version or "any", fork.version or "any")] * (source.version != fork.version)
    found += _between("input", source.input, fork.input)
    if source.status == fork.status == Status.SUCCESS:
        found += _between("result", source.result, fork.result)
    elif _outcome(source) != _outcome(fork):
        found.append(Difference("outcome", _outcome(source), _outcome(fork)))
    return Comparison(source, fork, found, steps, in_long_results)


def _between(name: str, before: object, after: object) -> list[Difference]:
    if isinstance(before, Folded) or isinstance(after, Folded):
        return [Difference(name, *(f"too long to compare: {format_value(each, 40)}" for each in (before, after)))]
    return [each._replace(field=".".join(filter(None, [name, each.field]))) for each in differences(before, after)]


def _outcome(info: WorkflowInfo) -> str:
    if info.status == Status.SUCCESS:
        return format_value(info.result, _WIDTH)
    return shorten(str(info.error), _WIDTH) if info.error else info.status
