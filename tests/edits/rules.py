"""Takes one rule out of the engine, to show that the judge notices."""

from typing import NamedTuple
from unittest.mock import patch

from forkflow.model import ledger
from forkflow.model.checkpoint import NOTHING
from forkflow.replay.undoing import Target
from forkflow.values.arguments import describe_arguments

_TWICE, _MIXED_UP, _UNDONE = "charged twice", "another call's result", "succeeded on an undone effect"


class Removal(NamedTuple):
    name: str
    stand_in: object
    fault: str  # what then goes wrong
    seeds: list[int]  # a few on which it does

    def patch(self):
        return patch(f"forkflow.{self.name}", self.stand_in)


def _blind_to_unclaimed(question, answer, *rest, **options):
    return ledger.decide(question, answer._replace(unclaimed=[]), *rest, **options)


def _blind_to_all(question, *rest, **options):
    return _blind_to_unclaimed(question._replace(identity=0, digest=0, key=""), *rest, **options)


def _all_readable(*given, **options):
    return describe_arguments(*given, **options)[0], []


async def _undoes_nothing(*_):
    return Target(NOTHING)


async def _no_refusals(*_):
    return {}


WITHOUT = {
    "identity": Removal("replay.ledger.decide", _blind_to_all, _TWICE, [4, 42, 46, 66]),
    "unreadable-arguments": Removal("replay.effect.describe_arguments", _all_readable, _MIXED_UP, [14, 337, 401, 404]),
    "own-result": Removal("replay.execution.Execution.plainly_fits", lambda *_: True, _MIXED_UP, [97, 178, 325, 341]),
    "unclaimed-effects": Removal("replay.ledger.decide", _blind_to_unclaimed, _TWICE, [71, 235, 343, 361]),
    "doubt": Removal("replay.effects.leaves_doubt", lambda *_: False, _TWICE, [206, 265, 316, 387]),
    "verify": Removal("replay.effects.RunEffect._denies", lambda *_: True, _TWICE, [288, 306, 368, 489]),
    "undoing": Removal("replay.undoing.Targets.find", _undoes_nothing, _UNDONE, [112, 151, 164, 343]),
    "narrow-overrides": Removal("forks.releasing.narrowest", lambda reruns, _: reruns, _TWICE, [44, 108, 424, 494]),
    "handled-children": Removal("forks.planning._handled", _no_refusals, _TWICE, [55, 69, 488]),
    "strict-replay": Removal("replay.execution.Execution.is_strict", False, _TWICE, [113, 245, 368, 469]),
}
