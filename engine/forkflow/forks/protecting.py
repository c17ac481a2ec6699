"""Keeps a fork from taking a workflow past the canary, rate, hold or pause of the recovery that it belongs to."""

from forkflow.errors import ForkRefused
from forkflow.forks.request import Request
from forkflow.model.rules import SkipReason
from forkflow.model.status import LIVE
from forkflow.store.queries.fork import Group
from forkflow.store.queries.recovery import open_recovery, waiting_members
from forkflow.store.query import Store


class InRecovery(ForkRefused):
    def __init__(self, recovery: str) -> None:
        problem = f"it belongs to recovery {recovery}, which hasn't finished. Finish or cancel that first."
        super().__init__(problem, SkipReason.IN_RECOVERY)
        self.recovery = recovery


async def members_of_others(store: Store, request: Request, members: list[int]) -> dict[int, ForkRefused]:
    """Those that wait their turn in an earlier recovery. Only earlier ones count, or two would wait for each other."""
    if request.rules.branch or (request.is_for_children and request.cancel):  # a parent that spawns anew can't wait
        return {}
    refused: dict[int, ForkRefused] = {}
    for recovery, keys in await waiting_members(store, keys=members, before=request.key or 2**63 - 1):
        refused |= dict.fromkeys(keys, InRecovery(recovery))
    return refused


async def forks_of_others(store: Store, request: Request, groups: list[Group]) -> dict[int, ForkRefused]:
    """The refusal for the forks of each open recovery, by its key. One that has ended may be forked by itself."""
    in_bulk, is_alone = request.statuses is not None, not (request.rules.branch or request.is_for_children)
    keys = {group.recovery for group in groups if group.recovery and (in_bulk or (is_alone and group.status in LIVE))}
    return {key: InRecovery(id) for key in keys if (id := await open_recovery(store, request=key))}
