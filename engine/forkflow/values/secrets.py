"""Secrets: pydantic's SecretStr, SecretBytes and Secret[T], and their subclasses."""

from collections.abc import Mapping
from typing import Any

import orjson

from forkflow.limits import MAX_NESTING
from forkflow.values.encryption import MASK, decrypt, encrypt

_CLASSES = ("SecretStr", "SecretBytes", "Secret")


class Masked:
    """Stands for an encrypted value in what the client reports. Two are equal only if they are one stored value."""

    def __init__(self, token: str) -> None:
        self._token = token

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Masked) and self._token == other._token

    def __hash__(self) -> int:
        return hash(self._token)

    def __repr__(self) -> str:
        return MASK


def is_secret(cls: type) -> bool:
    """A client of a secrets manager has that method too, so the module counts."""
    return hasattr(cls, "get_secret_value") and any(base.__module__ == "pydantic.types" for base in cls.__mro__)


def holds_secret(value: Any, depth: int = 0) -> bool:
    if is_secret(type(value)):
        return True
    if isinstance(value, Mapping):
        parts = list(value.values())
    elif isinstance(value, list | tuple | set | frozenset):
        parts = list(value)
    elif names := getattr(type(value), "__pydantic_fields__", None) or getattr(type(value), "__match_args__", None):
        parts = [getattr(value, name, None) for name in names]
    else:
        return False
    return depth < MAX_NESTING and any(holds_secret(part, depth + 1) for part in parts)


def class_name(cls: type) -> str:
    """Of pydantic's class that a secret comes back as, where no annotation names one."""
    return next((base.__name__ for base in cls.__mro__ if base.__name__ in _CLASSES), "Secret")


def encrypt_secret(cls: type, tree: Any) -> str:
    return encrypt(orjson.dumps([class_name(cls), tree]))


def decrypt_secret(token: str) -> tuple[str, Any]:
    name, tree = orjson.loads(decrypt(token))
    return name, tree


def wrap(name: str, value: Any) -> Any:
    import pydantic

    return getattr(pydantic, name)(value)
