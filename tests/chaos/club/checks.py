"""The club's invariants. Each is a function of its evidence that yields what breaks it."""

from collections import Counter

from tests.chaos.club.team import FEW_ROWS
from tests.chaos.club.workload import KEEP_SECONDS
from tests.chaos.workload import kind_of

_UNDONE = ([], ["reserve 0", "release 0"])


def cancellations_clean_up(club):
    """A cancelled workflow undoes what it did, and a parent's fallback comes after that"""
    yield from _unexpected(club, "saga", "CANCELLED", None, _UNDONE)
    yield from _unexpected(club, "trip", "SUCCESS", "null", [[*undone, "fall_back 0"] for undone in _UNDONE])


def deploys_disturb_nothing(club):
    """Across deploys no workflow fails, wakes early or stays behind, and an upgrade changes only the version"""
    yield from _unexpected(club, "sleeper", "SUCCESS", "true", [["collect 0", "collect 1"]])
    for id, status, changed in club.upgrades:
        if status not in ("PENDING", "WAITING") or changed != ["version"]:
            yield f"{id} was upgraded while {status}, which changed {changed}"


def continuing_loses_nothing(club):
    """A workflow that continues gets each message, and makes each effect once"""
    for order, months in club.orders.items():
        if kind_of(order) == "member":
            effects = [
                "welcome 0",
                *(f"{action} {month}" for month in range(months) for action in ("collect", "thank")),
            ]
            yield from _unexpected_in(club, order, "SUCCESS", str(months), [effects])


def each_tick_runs_once(club):
    """Each tick of a schedule runs once"""
    ticks = {
        int(order.partition("-")[2]): len(done) for order, done in club.effects.items() if kind_of(order) == "beat"
    }
    last = max([club.last_tick or 0, *ticks])
    for tick in range(min(ticks, default=last), last + 1):
        if ticks.get(tick) != 1:
            yield f"the tick at {tick} ran {ticks.get(tick, 0)} times"


def verified_effects_happen_once(club):
    """No effect with a verify function happens twice"""
    for order, effects in club.effects.items():
        yield from (f"{order} had {effect} {count} times" for effect, count in Counter(effects).items() if count > 1)


def retention_deletes_what_is_old(club):
    """Retention deletes all that is old enough, also of an endless workflow, and nothing else"""
    for each in club.deletions:
        if each.finished_at is None or each.at < each.finished_at + KEEP_SECONDS:
            yield f"{each.id} was deleted too soon, while {each.status}"
    yield from (f"{count} rows are left in {table}" for table, count in club.left.items() if count)
    if club.endless_rows is None or club.endless_rows > FEW_ROWS:
        yield f"the endless workflow has {club.endless_rows} rows"


def _unexpected(club, kind, status, result, allowed_effects):
    for order in club.orders:
        if kind_of(order) == kind:
            yield from _unexpected_in(club, order, status, result, allowed_effects)


def _unexpected_in(club, order, status, result, allowed_effects):
    if (effects := club.effects.get(order, [])) not in allowed_effects:
        yield f"{order} had the effects {effects}"
    if not (ending := club.endings.get(order)):
        yield f"{order} never ended, or was lost"
    elif (ending.status, ending.result) != (status, result):
        yield f"{order} is {ending.status} with {ending.error or ending.result}"


INVARIANTS = [
    cancellations_clean_up,
    deploys_disturb_nothing,
    continuing_loses_nothing,
    each_tick_runs_once,
    verified_effects_happen_once,
    retention_deletes_what_is_old,
]
