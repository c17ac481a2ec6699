"""The keys, and encrypted parts of stored JSON. Each part is an object with one tag, which holds a Fernet token."""

import os
import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from forkflow.errors import DefinitionError, MissingKey, UnstorableValue
from forkflow.values.remnants import stop_workflow
from forkflow.values.urls import MASK as MASK

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

SECRET = "$secret"  # a secret's kind and value
ENCRYPTED = "$encrypted"  # any JSON, which loads as if it stood there itself
MASKED = "$masked"  # either of those, as it is shown
SET_A_KEY = "FORKFLOW_KEYS isn't set. Make a key with `forkflow keys new`"

# Inside a string these quotes would be escaped, so no user's text matches.
_PART = re.compile(r'\{"(\$secret|\$encrypted)":"([\w=-]+)"\}')
_SECRET_IN_KEY = re.compile(r'(?<=\{\\")\$secret(?=\\":\\"gAAAAA)')  # a key of `$dict` is JSON in a string


def new_key() -> str:
    """A random key for FORKFLOW_KEYS."""
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


def keys() -> "tuple[Fernet, ...]":
    """The first one writes."""
    return _parse_keys(os.environ.get("FORKFLOW_KEYS", "").strip())


@lru_cache(maxsize=1)
def _parse_keys(setting: str) -> "tuple[Fernet, ...]":
    if not setting:
        return ()
    from cryptography.fernet import Fernet

    found = []
    for number, key in enumerate(setting.split(","), 1):
        try:
            found.append(Fernet(key.strip()))
        except ValueError:
            raise DefinitionError(f"Key {number} in FORKFLOW_KEYS isn't one that `forkflow keys new` made.") from None
    return tuple(found)


@cache
def encrypts_all() -> bool:
    setting = os.environ.get("FORKFLOW_ENCRYPT") or "secrets"
    if setting not in ("secrets", "all"):
        raise DefinitionError(f"FORKFLOW_ENCRYPT can be 'secrets' or 'all', not {setting!r:.40}.")
    return setting == "all"


def encrypt(data: bytes) -> str:
    if not (current := keys()):
        raise UnstorableValue(f"A value has to be encrypted, and {SET_A_KEY}.")
    return current[0].encrypt(data).decode()


def encrypt_tree(tree: Any) -> dict[str, str]:
    return {ENCRYPTED: encrypt(orjson.dumps(tree))}


def decrypt(token: str) -> bytes:
    """A workflow that lacks the key is put aside, so that its code can't handle this as a failure."""
    from cryptography.fernet import InvalidToken, MultiFernet

    problem = "FORKFLOW_KEYS isn't set"
    if current := keys():
        try:
            return MultiFernet(current).decrypt(token)
        except InvalidToken:
            problem = "no key in FORKFLOW_KEYS opens it"
    error = MissingKey(f"A stored value is encrypted, and {problem}. Add the key that it was written with.")
    if stop := stop_workflow.get():
        stop(error)
    raise error


def seal(text: str) -> str:
    """JSON as it is stored, which under FORKFLOW_ENCRYPT=all is encrypted."""
    return f'{{"{ENCRYPTED}":"{encrypt(text.encode())}"}}' if encrypts_all() and text != "null" else text


def seal_each(text: str) -> str:
    """The same for each of a call's arguments, so that a fork can replace one and a mismatch can name one."""
    return encrypt_each(text) if encrypts_all() else text


def encrypt_each(text: str) -> str:
    arguments = orjson.loads(text)
    if any(name.startswith("$") for name in arguments):  # their names needed a tag
        return orjson.dumps(encrypt_tree(arguments)).decode()
    return orjson.dumps({name: encrypt_tree(tree) for name, tree in arguments.items()}).decode()


def unseal(text: str) -> str:
    """Opens each `$encrypted` part. Secrets stay encrypted."""
    return _PART.sub(lambda part: unseal(decrypt(part[2]).decode()) if part[1] == ENCRYPTED else part[0], text)


def check_keys_for(text: str) -> None:
    for _, token in _PART.findall(text):
        decrypt(token)


def for_looking(text: str) -> str:
    """JSON whose encrypted parts load as masks, with no key."""
    return _SECRET_IN_KEY.sub(MASKED, _PART.sub(rf'{{"{MASKED}":"\2"}}', text)) if "$" in text else text


def masked(text: str) -> str:
    return _PART.sub(MASK, text)
