"""Stores and loads a value that is exactly its annotation, with a plan. Any other value is left to codec.py."""

from collections.abc import Callable
from typing import Any

import orjson

from forkflow.values.flatten import Flattener, tree_json
from forkflow.values.generating import Inexact
from forkflow.values.hints import class_hints
from forkflow.values.plans import ValuePlan, plan_for
from forkflow.values.shapes import shape_of
from forkflow.values.tags import CLASS, ENUM, BadValue, Tree, untag

# Generated code checks little that would fail by itself.
_MISMATCHES = (Inexact, BadValue, LookupError, TypeError, ValueError, ArithmeticError, AttributeError)


class _Arguments:
    """A plan for a workflow's input, in which any parameter may be left out."""

    def __init__(self, hints: dict[str, Any]) -> None:
        self._plans, self._other = (
            {name: plan_for(shape_of(hint)) for name, hint in hints.items()},
            plan_for(shape_of(Any)),
        )
        self.is_exact, self.shares_leaves = True, False
        self.runs_code = any(plan.runs_code for plan in self._plans.values())

    def store(self, arguments: Any, walk: Flattener, depth: int) -> Tree:
        return {name: self._plan(name).store(item, walk, 1) for name, item in arguments.items()}

    def load(self, tree: Tree, read: Callable[[Tree], Any], depth: int) -> Any:
        return {name: self._plan(name).load(item, read, 1) for name, item in tree.items()}

    def _plan(self, name: str) -> ValuePlan:
        if not name.isidentifier() or not (plan := self._plans.get(name, self._other)).is_exact:
            raise Inexact
        return plan


class ExactCodec:
    def __init__(self, plan: Any) -> None:
        self._plan: ValuePlan = plan

    def round_trip(self, value: Any, wants_copy: bool = True) -> tuple[str, Any] | None:
        plan = self._plan
        try:
            walk, copy = Flattener(), None
            if plan.shares_leaves and wants_copy:
                tree, copy = plan.store_and_copy(value, walk, 0)
            else:
                tree = plan.store(value, walk, 0)
            text = tree_json(tree)
            if plan.shares_leaves and not walk.met_time:
                return text, copy
            copy = plan.load(orjson.loads(text), _reader(text), 0)
            if not plan.runs_code or tree_json(plan.store(copy, Flattener(), 0)) == text:
                return text, copy
        except _MISMATCHES:
            pass
        return None

    def load(self, text: str, tree: Tree) -> tuple[Any] | None:
        try:
            return (self._plan.load(tree, _reader(text), 0),)
        except _MISMATCHES:
            return None


def exact_codec(annotation: Any, *, is_input: bool) -> ExactCodec | None:
    plan = _Arguments(class_hints(annotation)) if is_input else plan_for(shape_of(annotation))
    return ExactCodec(plan) if plan.is_exact else None


def _reader(text: str) -> Callable[[Tree], Any]:
    if "$" not in text or '"$' not in text:
        return lambda tree: tree
    if CLASS in text or ENUM in text:
        raise Inexact
    return untag
