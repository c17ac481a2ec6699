"""A lineage as an indented list."""

from collections import defaultdict
from dataclasses import dataclass

from forkflow import WorkflowInfo

_REACH = 12  # rows on either side of the workflow that is shown


@dataclass(frozen=True)
class Tree:
    rows: list[tuple[int, WorkflowInfo]]  # with their depths
    earlier: int  # how many are left out
    later: int


def draw_tree(lineage: list[WorkflowInfo], around: str) -> Tree:
    forks = defaultdict(list)
    for member in lineage[1:]:
        forks[member.forked_from].append(member)
    rows, to_visit = [], [(0, lineage[0])]
    while to_visit:
        depth, member = to_visit.pop()
        rows.append((depth, member))
        to_visit += [(depth + 1, fork) for fork in reversed(forks[member.id])]
    place = [member.id for _, member in rows].index(around)
    start = max(0, place - _REACH)
    shown = rows[start : place + _REACH + 1]
    least = min(depth for depth, _ in shown)
    return Tree([(depth - least, member) for depth, member in shown], start, len(rows) - start - len(shown))
