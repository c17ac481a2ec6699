"""Ways to falsify the club's evidence, by the invariant that must notice."""

from dataclasses import replace

from tests.chaos.club import checks
from tests.chaos.club.team import ENDLESS
from tests.chaos.workload import kind_of


def doctored(club):
    """Yields a name, the invariant, and the falsified evidence."""

    def with_effects(kind, change, least=1):
        order = max(order for order, done in club.effects.items() if kind_of(order) == kind and len(done) >= least)
        return replace(club, effects=club.effects | {order: change(club.effects[order])})

    def with_ending(order, **changes):
        ending = club.endings[order]
        return replace(
            club, deletions=[each._replace(**changes) if each is ending else each for each in club.deletions]
        )

    resident, upgrade = "sleeper-resident0", club.upgrades[0]
    ways = {
        checks.cancellations_clean_up: {
            "skip a clean-up": with_effects("saga", lambda done: done[:1]),
            "fall back first": with_effects("trip", lambda done: [done[-1], "reserve 0", "release 0"]),
        },
        checks.deploys_disturb_nothing: {
            "wake early": with_ending(resident, result="false"),
            "fail on new code": with_ending(resident, status="ERROR", error="ReplayMismatch"),
            "strand one": with_ending(resident, id="another"),
            "lose a timer": replace(club, upgrades=[upgrade._replace(changed=["version", "wake_at"])]),
            "upgrade one that runs": replace(club, upgrades=[upgrade._replace(status="RUNNING")]),
        },
        checks.continuing_loses_nothing: {
            "lose a month": with_effects("member", lambda done: done[:-2], least=3),
            "lose a result": with_ending(ENDLESS, result="0"),
        },
        checks.each_tick_runs_once: {
            "miss a tick": with_effects("beat", lambda done: []),
            "repeat a tick": with_effects("beat", lambda done: done * 2),
        },
        checks.verified_effects_happen_once: {"collect twice": with_effects("sleeper", lambda done: done * 2)},
        checks.retention_deletes_what_is_old: {
            "delete a live one": with_ending(resident, finished_at=None),
            "delete a young one": with_ending(resident, at=club.endings[resident].finished_at),
            "leave a checkpoint": replace(club, left={"checkpoint": 1}),
            "let one grow": replace(club, endless_rows=100),
        },
    }
    for invariant, falsified in ways.items():
        yield from ((name, invariant, evidence) for name, evidence in falsified.items())
