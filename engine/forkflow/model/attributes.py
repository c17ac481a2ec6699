"""A workflow's attributes as they are stored, and changes to them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from forkflow.model.call import check_options
from forkflow.values.codec import dump_plain, load_plain
from forkflow.values.encryption import for_looking


def load_attributes(stored: str | None) -> dict[str, Any]:
    return load_plain(stored) if stored else {}


def shown_attributes(stored: str | None) -> Mapping[str, Any]:
    """For middleware and logs: read-only, and with a mask for each secret."""
    return MappingProxyType(load_attributes(stored and for_looking(stored)))


def dump_attributes(attributes: Mapping[str, Any]) -> str | None:
    return dump_plain(dict(attributes), "attributes") if attributes else None


def dump_changes(changes: Mapping[str, Any]) -> str:
    """A value of `...` removes its attribute."""
    checked = check_options({"attributes": () if changes is None else changes})["attributes"] or {}
    added = {name: value for name, value in checked.items() if value is not ...}
    return f"[{dump_plain(added, 'attributes')},{dump_plain([name for name in checked if name not in added], 'names')}]"


def changed(stored: str | None, changes: str) -> str | None:
    added, removed = load_plain(changes)
    return dump_attributes(
        {name: value for name, value in (load_attributes(stored) | added).items() if name not in removed}
    )


def inherited(of_parent: str | None, own: str | None) -> str | None:
    return dump_attributes(load_attributes(of_parent) | load_attributes(own)) if of_parent and own else own or of_parent
