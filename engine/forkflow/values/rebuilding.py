"""Builds a record from its loaded fields: which class it is, and whether its validation runs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from forkflow.values.comparing import are_same
from forkflow.values.models import Model
from forkflow.values.record import Record
from forkflow.values.records import record_of
from forkflow.values.snapshot import snapshot
from forkflow.values.tags import BASES, CLASS, SERIALIZED, UNSET, BadValue, Tree


def rebuild(record: Record, fields: dict[str, Any], tree: dict[str, Tree], *, is_trusted: bool) -> Any:
    """Fields that are stored with a class's name have been validated. A tree from outside isn't trusted."""
    if SERIALIZED in tree:
        validated = record.built(record.construct, fields)
        value = record.built(record.restore, fields | {name: getattr(validated, name) for name in tree[SERIALIZED]})
    elif CLASS not in tree:
        value = record.built(record.construct, fields)
    elif is_trusted or _bare(tree[CLASS]) == _bare(record.cls.__name__):
        value = restored(record, fields)
    else:
        value = _from_another_class(record, fields)
    record.note_made_up(value, fields)
    if UNSET in tree and isinstance(record, Model):
        value.model_fields_set.difference_update(tree[UNSET])
    return value


def restored(record: Record, fields: dict[str, Any]) -> Any:
    """An instance with just these fields. Its constructor, which may set other attributes, counts if it keeps them."""
    if hasattr(record.cls, "__post_init__") or hasattr(record.cls, "__attrs_post_init__"):
        with suppress(BadValue):
            value = record.built(record.construct, snapshot(fields))
            if all(are_same(fields[name], item) for name, item in record.fields(value).items() if name in fields):
                return value
    return record.built(record.restore, fields)


def _from_another_class(record: Record, fields: dict[str, Any]) -> Any:
    """The sender's class may be this one under an old name, so validation counts only if repeating it is harmless."""
    value = record.built(record.construct, fields)
    validated = record.fields(value)
    with suppress(BadValue):
        if are_same(validated, record.fields(record.built(record.construct, validated))):
            return value
    return restored(record, fields)


def stored_class(cls: type, tree: dict[str, Tree]) -> type:
    """`cls`, or its subclass that the tree names. A row never causes an import."""
    name = tree[CLASS]
    if _bare(name) == _bare(cls.__name__):
        return cls
    found = {subclass for subclass in record_subclasses(cls) if subclass.__name__ == name}
    # A decorator that adds slots leaves the class that it replaced behind.
    found = {each for each in found if "__slots__" in vars(each)} or found if len(_homes(found)) == 1 else found
    if len(found) > 1:
        raise BadValue(f"is a {name}, and several subclasses of {cls.__name__} have that name. Rename one")
    if not found and cls.__name__ in tree.get(BASES, ()):
        raise BadValue(f"is a {name}, a subclass of {cls.__name__} that this process hasn't imported")
    return found.pop() if found else cls  # which has been renamed


def record_subclasses(cls: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in subclasses:
        if record_of(subclass):
            yield subclass
        yield from record_subclasses(subclass)


def _homes(classes: set[type]) -> set[tuple[str, str]]:
    return {(cls.__module__, cls.__name__) for cls in classes}


def _bare(name: str) -> str:
    return name.partition("[")[0]
