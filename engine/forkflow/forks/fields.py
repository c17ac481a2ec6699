"""Overrides of one field, such as `customer.country`. Each becomes an override of the whole value, as it is stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from forkflow.errors import InvalidArgument, suggest
from forkflow.model.info_loading import plain_value
from forkflow.model.rules import BY_POSITION
from forkflow.store.queries import calls as queries
from forkflow.store.query import Store
from forkflow.values.codec import load_plain
from forkflow.values.digest import digest_arguments
from forkflow.values.encryption import ENCRYPTED, encrypt_tree, seal, seal_each, unseal
from forkflow.values.tags import MARKS, UNSET, Tree, tag_of

_SHOWN = 20


@dataclass
class Override:
    """The stored text of what an operator supplies for one workflow."""

    results: dict[str, str] = field(default_factory=dict)
    input: str | None = None  # the parameters to set, and the names of those to remove

    def __eq__(self, other: object) -> bool:
        """An encrypted value is stored as another text each time."""
        return isinstance(other, Override) and (vars(self) == vars(other) or self._digest() == other._digest())

    def _digest(self) -> int:
        results = {key: load_plain(text) for key, text in self.results.items()}
        return digest_arguments({"results": results, "input": self.input and load_plain(self.input)}, {})

    def as_options(self) -> dict[str, Any]:
        results = {
            int(key) if key.startswith(BY_POSITION) else key: load_plain(text) for key, text in self.results.items()
        }
        changed, removed = load_plain(self.input or "[{}, []]")
        return {"results": results, "input": changed | dict.fromkeys(removed, ...)}

    @property
    def parameters(self) -> list[str]:
        changed, removed = orjson.loads(self.input or "[{}, []]")
        return [*changed, *removed]


@dataclass(frozen=True)
class Correction:
    """What a fork's `input` or `results` would change in one value.

    Attributes:
        workflow_id: The workflow to be forked.
        step: The step whose result changes, or None for the input.
        before: The value now, or None where the step has no result.
        after: The value in the fork.
    """

    workflow_id: str
    step: str | None
    before: Any
    after: Any


async def make_whole(store: Store, overrides: Mapping[str, Override]) -> dict[str, Override]:
    """Those that name a field, with its whole parameter or result in its place. Doing that again changes nothing."""
    by_field = {
        id: each for id, each in overrides.items() if any("." in name for name in (*each.results, *each.parameters))
    }
    inputs, calls = await _stored(store, by_field) if by_field else ({}, {})
    return {
        id: Override(
            _whole_results(id, each.results, calls[id]), each.input and _whole_input(id, each.input, inputs[id])
        )
        for id, each in by_field.items()
        if id in inputs
    }


async def corrections(store: Store, overrides: Mapping[str, Override]) -> list[Correction]:
    """Those of the first few workflows."""
    shown, found = dict(list(overrides.items())[:_SHOWN]), []
    inputs, calls = await _stored(store, shown) if shown else ({}, {})
    for id, stored_input in inputs.items():
        if text := shown[id].input:
            before, (changed, removed) = plain_value(stored_input), plain_value(text)
            after = {name: value for name, value in (before | changed).items() if name not in removed}
            found.append(Correction(id, None, before, after))
        for key, text in shown[id].results.items():
            if named := _calls_named(key.strip(BY_POSITION), calls[id]):
                found.append(Correction(id, named[-1].name, plain_value(named[-1].result), plain_value(text)))
    return found


async def _stored(
    store: Store, overrides: Mapping[str, Override]
) -> tuple[dict[str, str], dict[str, list[queries.StoredResult]]]:
    steps = {step for each in overrides.values() for key in each.results for step, _ in _splits(key.strip(BY_POSITION))}
    calls = defaultdict(list)
    for row in await queries.stored_results(store, ids=list(overrides), steps=list(steps)) if steps else ():
        calls[row.id].append(row)
    return {row.id: row.input for row in await queries.stored_inputs(store, ids=list(overrides))}, calls


def _splits(key: str) -> Iterator[tuple[str, list[str]]]:
    """A step's name may hold dots too, so the longest name comes first."""
    parts = key.split(".")
    return ((".".join(parts[:length]), parts[length:]) for length in range(len(parts), 0, -1))


def _calls_named(step: str, calls: list[queries.StoredResult]) -> list[queries.StoredResult]:
    return [call for call in calls if step in (call.name, str(call.position))]


def _whole_results(id: str, given: dict[str, str], calls: list[queries.StoredResult]) -> dict[str, str]:
    results: dict[str, str] = {}
    for key in sorted(given):  # so a whole result comes before its fields
        step, path = next((split for split in _splits(key) if _calls_named(split[0], calls)), (key, []))
        if not path:
            results[key] = given[key]
            continue
        first, *others = _calls_named(step, calls)
        if others:
            raise InvalidArgument(
                f"Workflow {id!r} called {step!r} {len(others) + 1} times, so {key} could be in any of them. "
                f"Name the call by its position, as in {'.'.join([str(first.position), *path])}."
            )
        whole = step if step == first.name else BY_POSITION + step
        if results.keys() & {first.name, f"{BY_POSITION}{first.position}"} - {whole}:
            raise InvalidArgument(f"Step {first.name!r} is given a result by its name and by its position. Choose one.")
        tree = orjson.loads(results.get(whole) or first.result or "{}")
        # A call that has no result loses nothing, so its fields make a new one.
        tree = _set(tree, [step], path, orjson.loads(given[key]), id, may_add=first.result is None)
        results[whole] = seal(orjson.dumps(tree).decode())
    return results


def _whole_input(id: str, given: str, stored: str) -> str:
    (changed, removed), before = orjson.loads(given), _opened(orjson.loads(stored))
    changed = _opened(changed)
    whole = {name: tree for name, tree in changed.items() if "." not in name or name in before}
    input = before | whole
    fields = {name: tree for name, tree in changed.items() if name not in whole}
    fields |= {name: ... for name in removed if "." in name and name not in before}
    for name, tree in sorted(fields.items()):
        path = name.split(".")
        _set(input, [], path, tree, id, may_add=False)
        whole[path[0]] = input[path[0]]
    removed = [name for name in removed if name not in fields]
    return f"[{seal_each(orjson.dumps(whole).decode())},{orjson.dumps(removed).decode()}]"


def _opened(tree: Tree) -> Tree:
    return orjson.loads(unseal(orjson.dumps(tree).decode())) if tag_of(tree) == ENCRYPTED else tree


def _set(tree: Tree, above: list[str], path: list[str], value: Tree, id: str, *, may_add: bool) -> Tree:
    """`...` removes the field. One that doesn't exist is refused, or a typo would leave the old value in place.

    What was encrypted stays so.
    """
    if tag_of(tree) == ENCRYPTED:
        return encrypt_tree(_set(_opened(tree), above, path, value, id, may_add=may_add))
    name, *rest = path
    if isinstance(tree, list):
        keys: dict[str, Any] = {str(index): index for index in range(len(tree))}
    else:
        keys = {key: key for key in tree if key not in MARKS and key[:1] != "$"} if isinstance(tree, dict) else {}
    if name not in keys and may_add and isinstance(tree, dict):
        keys[name], tree[name] = name, {}
    if name not in keys:
        hint = suggest(name, keys) if keys else "It has no fields."
        holder = ".".join(above) or "the input"
        raise InvalidArgument(
            f"In workflow {id!r}, {holder} has no field {name!r}. {hint} To add a field, give the whole value as JSON."
        )
    if isinstance(tree, dict) and name in tree.get(UNSET, ()):
        tree[UNSET].remove(name)
    if rest:
        tree[keys[name]] = _set(tree[keys[name]], [*above, name], rest, value, id, may_add=may_add)
    elif value is ...:
        del tree[keys[name]]
    else:
        tree[keys[name]] = encrypt_tree(value) if tag_of(tree[keys[name]]) == ENCRYPTED else value
    return tree
