"""Where an annotation has secrets, in a form that a sender can check without the annotation."""

import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, NewType, TypeAlias, TypeVar, Union, get_args, get_origin

import orjson

from forkflow.errors import UnstorableValue
from forkflow.values.conversions import registration_of
from forkflow.values.encryption import SECRET
from forkflow.values.hints import class_hints
from forkflow.values.loaders import Bindings, bind
from forkflow.values.records import record_of
from forkflow.values.secrets import is_secret
from forkflow.values.tags import COLLECTIONS, DICT, MARKS, BadValue, Tree, tag_of

Path: TypeAlias = tuple[str | int | None, ...]  # field names and positions. None stands for every item.

_PLAIN = (
    "is a secret, and was given unencrypted. Pass it as a SecretStr, SecretBytes or Secret, "
    'or on the command line as {"$new_secret": ...}'
)


def dump_secret_paths(annotation: Any) -> str:
    return orjson.dumps(list(_paths(annotation, {}, ()))).decode()


def plain_secret(paths: str, tree: Tree, root: str) -> UnstorableValue | None:
    """The refusal of a stored tree that has a plain value at one of these paths."""
    for path in orjson.loads(paths):
        if bad := _plain_at(path, tree):
            return UnstorableValue(f"{bad.describe(root)}.")
    return None


def _paths(hint: Any, bindings: Bindings, within: tuple[Any, ...]) -> Iterator[Path]:
    """A type isn't followed into itself, where its paths would have no end."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint in within:
        return
    if isinstance(hint, TypeVar):
        yield from _paths(bindings.get(hint, hint.__bound__), {}, within)
    elif isinstance(hint, NewType):
        yield from _paths(hint.__supertype__, bindings, within)
    elif origin is Annotated:
        yield from _paths(arguments[0], bindings, within)
    elif type(origin).__name__ == "TypeAliasType":
        yield from _paths(origin.__value__, bind(origin, arguments, bindings), (*within, hint))
    elif origin is Union or origin is types.UnionType:
        # A plain value may be right for another member, so a path counts only if all of them have it.
        first, *others = (list(_paths(each, bindings, within)) for each in arguments if each is not types.NoneType)
        yield from (path for path in first if all(path in other for other in others))
    elif isinstance(origin, type) and is_secret(origin):
        yield ()
    elif isinstance(origin, type) and not registration_of(origin):
        if fields := _fields(origin):
            bindings, within = bind(origin, arguments, bindings), (*within, hint)
        for step, part in fields or _items(origin, arguments):
            yield from ((step, *path) for path in _paths(part, bindings, within))


def _fields(cls: type) -> list[tuple[Any, Any]]:
    if not (record := record_of(cls)):
        return list(class_hints(cls).items()) if hasattr(cls, "__required_keys__") else []
    hints = record.annotations()
    aliased = [
        (field.validation_alias, hints[name])
        for name, field in getattr(cls, "__pydantic_fields__", {}).items()
        if isinstance(field.validation_alias, str) and field.validation_alias not in hints and name in hints
    ]
    return [*hints.items(), *aliased]


def _items(cls: type, arguments: tuple[Any, ...]) -> list[tuple[Any, Any]]:
    if cls is tuple and Ellipsis not in arguments:
        return list(enumerate(arguments))
    if issubclass(cls, Mapping):
        return [(None, hint) for hint in arguments[1:2]]
    return [(None, hint) for hint in arguments[:1]] if issubclass(cls, Iterable) else []


def _plain_at(path: list[str | int | None], tree: Tree) -> BadValue | None:
    if tree is None or tag_of(tree) == SECRET:
        return None
    if not path:
        return BadValue(_PLAIN)
    for key, part in _parts(tree):
        if path[0] in (None, key) and (bad := _plain_at(path[1:], part)):
            return bad.under(key)
    return None


def _parts(tree: Tree) -> Iterable[tuple[Any, Tree]]:
    if (tag := tag_of(tree)) == DICT:
        return ((orjson.loads(key), part) for key, part in tree[DICT].items())
    if tag:
        return enumerate(tree[tag]) if tag in COLLECTIONS.values() else ()
    if type(tree) is dict:
        return ((key, part) for key, part in tree.items() if key not in MARKS)
    return enumerate(tree) if type(tree) is list else ()
