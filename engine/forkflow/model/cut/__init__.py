"""Decides which checkpoints a fork keeps, and refuses a fork that isn't safe. Pure: no database.

The cut says only what runs again. Whether an effect among that repeats is for the ledger to say.
"""

from collections.abc import Collection

from forkflow.model.checkpoint import ELSEWHERE, SUCCESS
from forkflow.model.cut.calls import Calls, last_checkpoints
from forkflow.model.cut.dropping import choose_what_to_drop
from forkflow.model.cut.keeping import checkpoints_to_keep, children_at_cut
from forkflow.model.cut.records import ChildEffect, ChildrenAtCut, Cut, Source, narrowest
from forkflow.model.cut.rulings import count_repeats, find_reruns, rule_on_followers
from forkflow.model.cut.safety import find_followers, refuse_if_unsafe
from forkflow.model.ledger import Ruling
from forkflow.model.rules import Rules

__all__ = ["ChildEffect", "Cut", "Source", "cut", "last_checkpoints", "narrowest"]


def cut(source: Source, rules: Rules, supplied_steps: Collection[str] = ()) -> Cut:
    """Raises ForkRefused if the rules name something that the history lacks, or the fork wouldn't be safe."""
    # 1. Read the history as calls, and choose those that the fork makes again.
    calls = Calls(source, rules, supplied_steps)
    drop = choose_what_to_drop(calls, rules)

    # 2. Refuse if the fork could repeat an effect, or rely on one that was reversed.
    followers = find_followers(calls, drop)
    refuse_if_unsafe(calls, rules, drop, followers)

    # 3. Work out what the fork inherits, and what the ledger is told.
    kept, reruns = checkpoints_to_keep(calls, rules, drop), find_reruns(calls, rules, drop)
    on_followers = rule_on_followers(calls, rules, drop, followers)
    rulings = on_followers | dict.fromkeys(drop.said_undone, Ruling.UNDONE)
    made = Cut(
        kept=kept,
        dropped=drop.dropped,
        supplied={row._replace(is_beyond_cut=row in drop.later): key for row, key in calls.supplied.items()},
        rulings={row: ruling for row, ruling in rulings.items() if row.once},
        reruns={row: meaning for row, meaning in reruns.items() if row.once},
        denied=calls.by_position((reruns.keys() & calls.unknown) - calls.settled),
        repeats=count_repeats(source, reruns.keys() | drop.said_undone),
        children=children_at_cut(calls, drop, kept, on_followers),
        undoes_elsewhere={row.name for row in drop.dropped if row.status == SUCCESS and row.undoes == ELSEWHERE},
    )
    if rules.branch:  # which leaves the ledger and its source's children alone
        return made._replace(rulings={}, reruns={}, denied={}, children=ChildrenAtCut(set(), set(), set(), set(), {}))
    return made
