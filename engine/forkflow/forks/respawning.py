"""A child that a fork spawns anew succeeds the one that it replaces, and so keeps its keys."""

import re
from collections import defaultdict
from collections.abc import Mapping
from weakref import WeakKeyDictionary

from forkflow.errors import ForkflowError, ForkRefused
from forkflow.forks.forking import fork_all
from forkflow.forks.request import Request
from forkflow.limits import FORK_MARK
from forkflow.model.checkpoint import Checkpoint
from forkflow.model.rules import SkipReason
from forkflow.model.start import NewRun, Start
from forkflow.model.stops import from_child
from forkflow.replay.execution import Execution
from forkflow.runs.starting import as_declared
from forkflow.store.connection import Connection
from forkflow.store.queries import start as queries
from forkflow.store.queries.fork import LatestChild, latest_children
from forkflow.store.queries.fork import request as stored_request

_GENERATED = re.compile(rf"~child\d+\.[0-9a-f]{{16}}({FORK_MARK}\d+)?$")  # see replay/children.py


class Predecessors:
    """The children that a fork's source had after the cut. Each is succeeded at most once."""

    def __init__(self, execution: Execution, children: list[LatestChild]) -> None:
        generation, last_loaded = execution.claim.generation, execution.history.last_loaded
        kept = {Checkpoint(*row).spawn_id for row in execution.history.outline if row[0] <= last_loaded}
        self.spawned = {child.spawn_id: child.id for child in children if child.spawned_in == generation}
        self._by_id: dict[str, LatestChild] = {}
        self._by_spawn_id: dict[int, LatestChild] = {}
        self._by_arguments: defaultdict[tuple[str, int], list[LatestChild]] = defaultdict(list)
        self._successors: dict[int, NewRun] = {}
        in_spawn_id = {child.spawn_id: child for child in children}
        for child in children:
            if child.spawned_in == generation or (child.spawn_id in kept and in_spawn_id[child.spawn_id] is child):
                continue
            if _GENERATED.search(child.id):
                self._by_spawn_id[child.spawn_id] = child
                self._by_arguments[child.workflow, child.call_digest].append(child)
            else:
                self._by_id[child.id.partition(FORK_MARK)[0]] = child

    def take(self, run: NewRun) -> int | None:
        """Goes by the user's id; else by arguments, since calls may come in another order; else by spawn id."""
        candidates = [self._by_id.get(run.id)]
        if _GENERATED.search(run.id):
            in_place = self._by_spawn_id.get(run.spawn_id or 0)
            is_unchanged = in_place and in_place.call_digest == run.call_digest
            candidates = [
                in_place if is_unchanged else None,
                *self._by_arguments[run.workflow, run.call_digest or 0],
                in_place,
            ]
        for child in filter(None, candidates):
            if self._successors.setdefault(child.key, run).spawn_id == run.spawn_id:
                return child.key
        return None


_predecessors: WeakKeyDictionary[Execution, Predecessors] = WeakKeyDictionary()


async def spawn_again(
    connection: Connection, spawns: Mapping[int, tuple[Execution, Start]]
) -> dict[int, str | ForkflowError]:
    """The child's id, or the refusal, for those of the numbered spawns that have a predecessor."""
    if unknown := {
        execution.claim.run: execution for execution, _ in spawns.values() if execution not in _predecessors
    }:
        children = defaultdict(list)
        for child in await latest_children(connection, members=list(unknown)):
            children[child.member].append(child)
        _predecessors.update({execution: Predecessors(execution, children[key]) for key, execution in unknown.items()})

    outcomes: dict[int, str | ForkflowError] = {}
    by_request: defaultdict[int | None, dict[int, int]] = defaultdict(dict)
    for number, (execution, (run, _)) in spawns.items():
        if id := _predecessors[execution].spawned.get(run.spawn_id or 0):  # before a crash
            outcomes[number] = id
        elif key := _predecessors[execution].take(run):
            by_request[execution.claim.request][key] = number

    for request_key, numbers in by_request.items():
        request = Request.load(await stored_request(connection, key=request_key)).for_children(restart=True)
        # An operator, or a try whose reply was lost, may have forked one of them since they were read.
        rows = await queries.latest_of(connection, keys=list(numbers))
        runs = {row.latest: (numbers[row.key], row) for row in rows}
        adopted = []
        for key, (number, row) in list(runs.items()):
            run = spawns[number][1].run
            # One that the same recovery has forked as a member is repaired already.
            if row.spawned_in == run.spawned_in or (row.request, row.call_digest) == (
                request_key,
                run.call_digest,
            ):
                outcomes[number] = runs.pop(key)[1].id
                adopted.append(run._replace(id=row.id))
            elif row.continued and row.call_digest != run.call_digest:
                outcomes[number] = ForkRefused(
                    f"Can't run child {runs.pop(key)[1].id!r} again with other arguments: it has continued, so the "
                    "effects of its earlier histories would repeat. Keep its arguments, or give the child another id.",
                    SkipReason.EFFECT_KEPT,
                )
        await queries.adopt_children(connection, runs=adopted)
        forks, _, refused = await fork_all(connection, request, sorted(runs))
        ids = {row.key: row.id for row in await queries.latest_of(connection, keys=list(forks.values()))}
        outcomes |= {runs[key][0]: ids[fork] for key, fork in forks.items()}
        starts = await as_declared(connection, [spawns[runs[key][0]][1] for key in forks])
        respawned = (start.run._replace(id=ids[fork]) for start, fork in zip(starts, forks.values(), strict=True))
        await queries.respawn(connection, runs=list(respawned))
        for key, refusal in refused.items():
            number, row = runs[key]
            outcomes[number] = from_child(
                ForkRefused(f"Can't run child {row.id!r} again: {refusal.problem}", refusal.reason).offering(
                    *refusal.remedies
                ),
                row.id,
            )
    return outcomes
