"""Finds the effect that a call of a step with `undoes` reverses."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from forkflow.errors import InvalidArgument
from forkflow.model.checkpoint import ELSEWHERE, NOTHING
from forkflow.model.identity import values_at
from forkflow.model.ledger import Undoable
from forkflow.model.status import EffectState
from forkflow.model.step import Step
from forkflow.values.arguments import describe_arguments, fingerprint, fingerprints

if TYPE_CHECKING:
    from forkflow.replay.attempts import RunStep
    from forkflow.replay.execution import Execution

_MOST_VALUES = 10  # of an undo's arguments, since every subset of them is looked up


class Target(NamedTuple):
    seq: int  # for the checkpoint's `undoes`
    identity: int | None = None
    key: str | None = None
    made_by: int = 0


_NO_TARGET = Target(NOTHING)


class _Candidates:
    """The effects of one step, by their results and by the values that identify them."""

    def __init__(self) -> None:
        self.as_of = -1  # the count of this execution's writes to that step
        self.last_seq = 0
        self.by_key: dict[str, Undoable] = {}
        self._identities: set[int] = set()
        self._by_values: defaultdict[frozenset[int], set[str]] = defaultdict(set)
        self._by_result: defaultdict[int, set[str]] = defaultdict(set)

    def add(self, effects: Iterable[Undoable]) -> None:
        for effect in effects:
            self.by_key[effect.key], self.last_seq = effect, max(self.last_seq, effect.seq)
            self._identities.add(effect.identity)
            self._by_values[frozenset(fingerprints(effect.identity_values).values())].add(effect.key)
            if effect.result not in (None, "null"):
                self._by_result[fingerprint(orjson.loads(effect.result or ""))].add(effect.key)

    def named_by(self, given: set[int]) -> list[Undoable]:
        subsets = chain.from_iterable(combinations(given, size + 1) for size in range(min(len(given), _MOST_VALUES)))
        by_identity = {key for values in subsets for key in self._by_values.get(frozenset(values), ())}
        results = [self._by_result.get(value, set()) for value in given]
        by_both = {key for key in by_identity if any(key in keys for keys in results)}
        # A result that many share, such as True, says nothing.
        by_result = {key for keys in results if len(keys) == 1 or not by_identity for key in keys}
        return [self.by_key[key] for key in by_both or by_identity | by_result]

    def only(self) -> list[Undoable]:
        return list(self.by_key.values()) if len(self._identities) == 1 else []


class Targets:
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self._own: defaultdict[str, _Candidates] = defaultdict(_Candidates)
        self._others: defaultdict[str, _Candidates] = defaultdict(_Candidates)
        self._undone: set[str | None] = set()
        self._in_turn = asyncio.Lock()

    def note_undone(self, target: Target) -> None:
        self._undone.add(target.key)

    async def find(self, undo: "RunStep") -> Target | None:
        """None where it can't be told. The call then counts as one that doesn't say what it undoes."""
        if not undo.step.undoes:
            return _NO_TARGET
        async with self._in_turn:  # so that parallel undos share what the first of them reads
            found = await self._candidates(undo, *undo.step.undoes)
        if found is None:
            return _NO_TARGET
        return await self._target(found) if len({each.identity for each in found}) == 1 else None

    async def _candidates(self, undo: "RunStep", step: Step[..., Any]) -> list[Undoable] | None:
        """None if the tree has no effect of that step."""
        execution, given = self._execution, _values_given(undo, step)
        ledger, claim = execution.host.ledger, execution.claim
        own, others, writes = self._own[step.name], self._others[step.name], execution.ledger.writes[step.name]
        if own.as_of != writes:
            own.add(await ledger.undoable(claim, step.names, own_after=own.last_seq))
            own.as_of = writes
        if not (
            found := own.named_by(given) or [each for each in others.named_by(given) if each.state == EffectState.DONE]
        ):
            own.add(await ledger.undoable(claim, step.names, own_after=0))
            # A workflow with effects of this step undoes one of its own, unless it names another's.
            if not (found := own.named_by(given)) and (not own.by_key or not claim.is_child):
                others.add(await ledger.undoable(claim, step.names, own_after=None))
                found = others.named_by(given)
            if not own.by_key and not others.by_key:
                return None
            # After `continue_as` it may be about an effect that retention has deleted.
            if not found and not (own.by_key and others.by_key) and not claim.continued:
                found = own.only() or others.only()
        return found

    async def _target(self, found: list[Undoable]) -> Target | None:
        if any(each.state in (EffectState.STARTED, EffectState.UNKNOWN) for each in found):
            return None
        if not (happened := [each for each in found if each.state != EffectState.FAILED]):
            return _NO_TARGET
        effect = max(
            happened, key=lambda each: (each.state == EffectState.DONE, each.key not in self._undone, each.seq)
        )
        claim, history = self._execution.claim, self._execution.history
        if effect.lineage == claim.lineage:
            seq = effect.seq if history.has(effect.seq) else NOTHING
        else:
            spawn_id = await self._execution.host.ledger.child_containing(claim, effect.lineage)
            seq = ELSEWHERE if spawn_id is None else history.spawns.get(spawn_id, NOTHING)
        return Target(seq, effect.identity, effect.key, effect.made_by)


def _values_given(undo: "RunStep", step: Step[..., Any]) -> set[int]:
    values = dict(undo.arguments)
    with suppress(InvalidArgument):
        values |= values_at(step.name, step.once_per, undo.arguments)
    return set(fingerprints(describe_arguments(undo.name, values)[0]).values())
