"""Takes one rule out of the engine, to show that the judge notices."""

from functools import partial
from unittest.mock import patch

from forkflow.model import ledger
from forkflow.model.checkpoint import NOTHING
from forkflow.replay.undoing import Target
from forkflow.values.arguments import describe_arguments


async def _undoes_nothing(*_):
    return Target(NOTHING)


async def _none(*_):
    return {}


def _deciding(change):
    return partial(patch, "forkflow.replay.ledger.decide", lambda *given, **options: change(*given, **options))


def _forgetting(question, answer, *rest, **options):
    return ledger.decide(
        question._replace(identity=0, digest=0, key=""), answer._replace(unclaimed=[]), *rest, **options
    )


def _allowing_new(question, answer, *rest, **options):
    return ledger.decide(question, answer._replace(unclaimed=[]), *rest, **options)


WITHOUT = {
    "identity": _deciding(_forgetting),
    "unreadable-arguments": partial(
        patch, "forkflow.replay.effect.describe_arguments", lambda *given: (describe_arguments(*given)[0], [])
    ),
    "own-result": partial(patch, "forkflow.replay.execution.Execution.plainly_fits", lambda *_: True),
    "unclaimed-effects": _deciding(_allowing_new),
    "doubt": partial(patch, "forkflow.replay.effects.leaves_doubt", lambda *_: False),
    "verify": partial(patch, "forkflow.replay.effects.RunEffect._denies", lambda *_: True),
    "undoing": partial(patch, "forkflow.replay.undoing.Targets.find", _undoes_nothing),
    "narrow-overrides": partial(patch, "forkflow.model.cut._Cutter._steps_in_doubt", lambda *_: set()),
    "handled-children": partial(patch, "forkflow.forks.planning._handled", _none),
    "strict-replay": partial(patch, "forkflow.replay.execution.Execution.is_strict", False),
}
