"""Hashes secrets for digests, so that someone who reads the database can't test guesses of them.

Each tree has a random salt, which is stored encrypted. A rotation encrypts it anew, so digests outlast every key.
"""

from asyncio import CancelledError
from contextvars import ContextVar
from functools import lru_cache
from hashlib import blake2b, scrypt
from secrets import token_hex

import orjson

from forkflow.values.encryption import encrypt_tree, keys, unseal
from forkflow.values.remnants import stop_workflow

NO_SALT = "null"  # of a tree that first hashed a secret where there was no key

stored_salt: ContextVar[str | None] = ContextVar("forkflow_stored_salt", default=None)


class SaltNeeded(CancelledError):
    """A worker fetches salts only for code that it has seen to need one. The first time, it unloads the workflow."""


def new_salt() -> str:
    return orjson.dumps(encrypt_tree(token_hex(32))).decode() if keys() else NO_SALT


def hash_to_store(text: str) -> str:
    if (stored := stored_salt.get()) is None and (stop := stop_workflow.get()):
        stop(error := SaltNeeded())
        raise error
    salt = orjson.loads(unseal(stored or NO_SALT))
    return blake2b(text.encode(), key=salt.encode(), digest_size=16).hexdigest() if salt else _slow_hash(text)


@lru_cache(maxsize=256)
def _slow_hash(text: str) -> str:
    return scrypt(text.encode(), salt=b"forkflow secret", n=2**9, r=8, p=1, dklen=16).hex()
