"""Plans the forks of workflows together with their descendants, and changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from forkflow.errors import ForkRefused
from forkflow.forks.cutting import Plan, cut_each, without
from forkflow.forks.request import Request
from forkflow.model.ledger import Ruling
from forkflow.model.rules import SkipReason
from forkflow.model.stops import for_parent
from forkflow.store.queries.fork import LatestChild, latest_children
from forkflow.store.query import Store


@dataclass
class Plans:
    own: list[Plan]
    refused: dict[int, ForkRefused]
    descendants: list[Plan] = field(default_factory=list)  # failed children that the forks will wait for, and theirs
    replaced: list[Plan] = field(default_factory=list)  # children that the forks will spawn anew, and theirs
    parent_of: dict[int, int] = field(default_factory=dict)  # for every child that was looked at
    rulings: dict[int, Ruling] = field(default_factory=dict)  # on all the effects of a replaced child
    reclaimed: list[int] = field(default_factory=list)  # children that a source may have stopped waiting for
    handled: list[int] = field(default_factory=list)  # failed children that no fork will wait for
    refused_for_child: set[int] = field(default_factory=set)

    def line(self, key: int) -> Iterator[int]:
        """A workflow and its ancestors, up to the member whose fork reaches it."""
        yield key
        while key := self.parent_of.get(key, 0):
            yield key

    def refuse(self, refused: dict[int, ForkRefused]) -> None:
        """Make no forks of these members' own."""
        self.own, self.refused = without(self.own, set(refused)), self.refused | refused

    def drop(self, refused: dict[int, ForkRefused]) -> None:
        """Leave these members alone, with their descendants."""
        gone = {key for key in self.parent_of if any(each in refused for each in list(self.line(key))[1:])}
        self.refuse(refused)
        self.descendants, self.replaced = without(self.descendants, gone), without(self.replaced, gone)
        self.reclaimed, self.handled = (
            [key for key in keys if key not in gone] for keys in (self.reclaimed, self.handled)
        )
        self.parent_of = {key: parent for key, parent in self.parent_of.items() if key not in gone}


async def plan_trees(store: Store, request: Request, members: list[int]) -> Plans:
    plans = Plans(*await cut_each(store, request, members))
    parents = {key: plan for plan in plans.own if any(plan.cut.children) for key in plan.members}
    if not parents:
        return plans
    # Where a fork has put another child in an earlier one's place, the later one counts.
    rows = await latest_children(store, members=list(parents))
    children = list({(row.member, row.spawn_id): row for row in rows}.values())
    repairs, restarts = request.for_children(restart=False), request.for_children(restart=True)
    to_repair, to_restart = [], []
    for child in children:
        parent = parents[child.member]
        fate, is_forked_already = parent.cut.children, child.request == request.key
        plans.parent_of[child.key] = child.member
        if child.spawn_id in fate.restart and not is_forked_already:
            to_restart.append(child.key)
            plans.rulings |= {child.key: fate.rulings[child.spawn_id]} if child.spawn_id in fate.rulings else {}
        elif child.spawn_id in fate.repair:
            plans.reclaimed += [child.key] * parent.has_released
            if child.needs_repair and not is_forked_already:
                to_repair.append(child.key)
                if child.follows_parent:  # it moves to the new version with its parent
                    repairs.versions.setdefault(child.workflow, {})[child.version] = parent.version
        plans.handled += [child.key] * (child.spawn_id in fate.done_with and child.has_failed)

    repaired = await plan_trees(store, repairs, to_repair)
    # These are forked when the parent spawns them again. Now is the time to refuse, though.
    restarted = await plan_trees(store, restarts, to_restart)
    plans.descendants = repaired.own + repaired.descendants
    plans.replaced = repaired.replaced + restarted.own + restarted.descendants + restarted.replaced
    for below in (repaired, restarted):
        plans.parent_of |= below.parent_of
        plans.rulings |= below.rulings
    plans.reclaimed += repaired.reclaimed
    plans.handled += repaired.handled + restarted.handled
    refused = repaired.refused | restarted.refused
    blocked = {
        child.member: _for_child(child, refusal)
        for child in children
        if (refusal := refused.get(child.key)) and refusal.reason != SkipReason.ALREADY_FORKED
    }
    plans.refused_for_child = set(blocked)
    plans.drop(blocked)
    return plans


def _for_child(child: LatestChild, refusal: ForkRefused) -> ForkRefused:
    problem = f"for its child {child.id!r}, {refusal.problem}"
    return ForkRefused(problem, refusal.reason).offering(*for_parent(refusal.remedies, child.id))
