"""Hashes secrets for digests, so that someone who reads the database can't test guesses of them.

Each tree has a random salt, which is stored encrypted. A rotation encrypts it anew, so digests outlast every key.

With no key, any hash could be guessed, so the tree's digests leave secrets out. They must go on doing so for its calls
to replay. A worker that has a key later gives it a salt in a list, which serves only for `once_per` identities.
"""

from asyncio import CancelledError
from contextvars import ContextVar
from hashlib import blake2b
from secrets import token_hex
from typing import NoReturn

import orjson

from forkflow.errors import UnstorableValue
from forkflow.values.encryption import SET_A_KEY, encrypt_tree, keys, unseal
from forkflow.values.remnants import stop_workflow

NO_SALT = "null"  # of a tree that has met a secret only where there was no key

stored_salt: ContextVar[str | None] = ContextVar("forkflow_stored_salt", default=None)


class SaltNeeded(CancelledError):
    """A worker fetches salts only for code that it has seen to need one. The first time, it unloads the workflow."""


def new_salt() -> str:
    return orjson.dumps(encrypt_tree(token_hex(32))).decode() if keys() else NO_SALT


def salt_for_dry_run(stored: str | None) -> str:
    """A dry run stores no digest, so a tree that has no salt yet can do with any."""
    return '"any"' if stored is None else '["any"]' if stored == NO_SALT else stored


def are_secrets_left_out() -> bool:
    return (stored := _stored()) == NO_SALT or stored.startswith("[")


def hash_to_store(text: str) -> str:
    return "" if are_secrets_left_out() else _hash(text)


def hash_of_identity(text: str, step: str) -> str:
    if _stored() == NO_SALT:
        _stop(UnstorableValue(f"Step {step!r} runs once per a secret, whose hash needs a key, and {SET_A_KEY}."))
    return _hash(text)


def _stored() -> str:
    if (stored := stored_salt.get()) is None and stop_workflow.get():
        _stop(SaltNeeded())
    return stored or NO_SALT


def _stop(error: BaseException) -> NoReturn:
    if stop := stop_workflow.get():
        stop(error)
    raise error


def _hash(text: str) -> str:
    salt = orjson.loads(unseal(_stored().strip("[]")))
    return blake2b(text.encode(), key=salt.encode(), digest_size=16).hexdigest()
