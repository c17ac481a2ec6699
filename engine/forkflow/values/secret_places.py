"""Where an annotation has secrets, and the encryption of plain values that stand there.

Such a value is stored under `$encrypted`, which loads as the JSON that it hides. So encrypting it changes nothing for
any reader that has the key, and where a place is only perhaps a secret's, the value is encrypted.
"""

import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, NewType, TypeAlias, TypeVar, Union, get_args, get_origin

import orjson

from forkflow.errors import UnstorableValue
from forkflow.values.conversions import registration_of
from forkflow.values.encryption import ENCRYPTED, SECRET, SET_A_KEY, encrypt_tree, keys
from forkflow.values.hints import Bindings, bind, class_hints
from forkflow.values.records import record_of
from forkflow.values.secrets import is_secret
from forkflow.values.tags import CLASS, COLLECTIONS, DICT, MARKS, BadValue, Tree, tag_of

# A node is a kind, and its parts by name. A part is the number of another node, or None if it holds no secret.
# Workers publish these as JSON, for senders that don't have the annotation. The first node is the whole value.
Node: TypeAlias = tuple[str, dict[str, int | None]]
Places: TypeAlias = list[Node]

_EACH, _KEYS = "$each", "$keys"  # parts of a list or a mapping
_OBJECTS = ("record", "mapping")


def places_of(annotation: Any) -> Places:
    """Empty if it has no secret."""
    graph = _Graph()
    graph.add(annotation, {})
    wanted = {at for at, (kind, _) in enumerate(graph.nodes) if kind == "secret"}
    while more := {at for at, (_, parts) in enumerate(graph.nodes) if wanted & {*parts.values()}} - wanted:
        wanted |= more
    numbers: dict[int | None, int] = {old: new for new, old in enumerate(sorted(wanted))}
    kept = (graph.nodes[at] for at in sorted(wanted))
    return [(kind, {name: numbers.get(at) for name, at in parts.items()}) for kind, parts in kept]


def place_of_argument(name: str) -> Places:
    return [("mapping", {name: 1}), ("secret", {})]


def encrypt_plain(places: Places | None, text: str, root: str) -> str:
    """The same text if nothing plain stands in a secret's place. Raises UnstorableValue if there is no key."""
    if not places:
        return text
    try:
        encrypted = _encrypt(places, [0], tree := orjson.loads(text))
    except BadValue as bad:
        raise UnstorableValue(f"{bad.describe(root)}.") from None
    return text if encrypted == tree else orjson.dumps(encrypted).decode()


class _Graph:
    def __init__(self) -> None:
        self.nodes: Places = []
        self._numbers: dict[Any, int] = {}  # a type may refer to itself

    def add(self, hint: Any, bindings: Bindings) -> int:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if isinstance(hint, TypeVar):
            return self.add(bindings.get(hint, hint.__bound__), {})
        if isinstance(hint, NewType):
            return self.add(hint.__supertype__, bindings)
        if origin is Annotated:
            return self.add(arguments[0], bindings)
        own = {} if origin is types.UnionType else bind(origin, arguments, bindings)
        key = (id(origin), repr(arguments), repr(bindings | own))
        if key not in self._numbers:
            self._numbers[key] = at = len(self.nodes)
            self.nodes.append(("plain", {}))
            kind, parts = _describe(origin, arguments)
            self.nodes[at] = kind, {name: self.add(part, bindings | own) for name, part in parts.items()}
        return self._numbers[key]


def _describe(origin: Any, arguments: tuple[Any, ...]) -> tuple[str, dict[str, Any]]:
    if type(origin).__name__ == "TypeAliasType":
        return "union", {"0": origin.__value__}
    if origin is Union or origin is types.UnionType:
        return "union", {str(at): each for at, each in enumerate(arguments) if each is not types.NoneType}
    if not isinstance(origin, type) or registration_of(origin):
        return "plain", {}
    if is_secret(origin):
        return "secret", {}
    if record := record_of(origin):
        hints = record.annotations()
        return "record", dict(_aliases(origin, hints)) | hints
    if hasattr(origin, "__required_keys__"):
        return "mapping", class_hints(origin)
    if origin is tuple and Ellipsis not in arguments:
        return "list", {str(at): each for at, each in enumerate(arguments)}
    if issubclass(origin, Mapping):
        return "mapping", dict(zip((_KEYS, _EACH), arguments, strict=False))
    return ("list", {_EACH: arguments[0]}) if arguments and issubclass(origin, Iterable) else ("plain", {})


def _aliases(cls: type, hints: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, field in getattr(cls, "__pydantic_fields__", {}).items():
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias]):
            if name in hints and alias:
                first, *rest = getattr(alias, "path", [alias])
                hint = hints[name]
                for step in reversed(rest):
                    hint = list[hint] if isinstance(step, int) else dict[str, hint]  # type: ignore[valid-type]
                yield first, hint


def _encrypt(places: Places, numbers: list[int | None], tree: Tree) -> Tree:
    """`numbers` are the nodes that may describe this tree. Under a union there are several."""
    if tree is None or not any(at is not None for at in numbers) or (tag := tag_of(tree)) in (SECRET, ENCRYPTED):
        return tree
    members = _members(places, numbers)
    nodes, may_be_plain = [places[at] for at in members if at is not None], None in members
    is_list = type(tree) is list or tag in COLLECTIONS.values()
    kinds = ("list",) if is_list else _OBJECTS if type(tree) is dict and tag in (None, DICT) else ()
    fitting = [node for node in nodes if node[0] in kinds]
    # A validator may make a secret of any shape.
    if any(kind == "secret" for kind, _ in nodes) or not (fitting or may_be_plain):
        return _whole(tree)
    if not fitting:
        return tree

    def part(key: object, item: Tree) -> Tree:
        inner = [parts.get(str(key), parts.get(_EACH)) for _, parts in fitting]
        is_unknown = all(kind == "record" and key not in parts for kind, parts in fitting)
        try:
            if is_unknown and not may_be_plain and CLASS not in tree:
                return _whole(item)
            return _encrypt(places, inner + [None] * may_be_plain, item)
        except BadValue as bad:
            raise bad.under(key) from None

    items = tree[tag] if tag else tree
    if is_list:
        inside: Tree = [part(at, item) for at, item in enumerate(items)]
    else:
        names = {key: orjson.loads(key) if tag else key for key in items if key not in MARKS}
        of_keys = [parts.get(_KEYS) for _, parts in fitting]
        if any(_encrypt(places, of_keys, name) != name for name in names.values()):
            return _whole(tree)
        inside = items | {
            key: part(name if type(name) in (str, int) else key, items[key]) for key, name in names.items()
        }
    return {tag: inside} if tag else inside


def _members(places: Places, numbers: list[int | None]) -> set[int | None]:
    found: set[int | None] = set()
    waiting = list(numbers)
    while waiting:
        if (at := waiting.pop()) not in found:
            found.add(at)
            waiting += places[at][1].values() if at is not None and places[at][0] == "union" else ()
    return found


def _whole(tree: Tree) -> Tree:
    if tree is None or tag_of(tree) in (SECRET, ENCRYPTED):
        return tree
    if not keys():
        raise BadValue(f"is a secret, which is stored encrypted, and {SET_A_KEY}")
    return encrypt_tree(tree)
