"""Encrypts a whole value while nobody knows where its secrets are, and opens it once somebody does.

It is an ordinary `$encrypted` part, so every reader loads it. A space before the JSON inside marks it as one that may
be opened.
"""

import orjson

from forkflow.values.encryption import ENCRYPTED, encrypt, encrypts_all, keys
from forkflow.values.tags import DICT, ENUMS, Tree, tag_of

MARK = " "


def is_provisional_wanted() -> bool:
    return bool(keys()) and not encrypts_all()


def encrypt_provisionally(text: str) -> str:
    """The same text where there is no key, or where everything is encrypted anyway."""
    return orjson.dumps(_encrypt(orjson.loads(text))).decode() if is_provisional_wanted() else text


def encrypt_arguments_provisionally(text: str) -> str:
    """Each argument by itself, so that a fork can replace one."""
    if not is_provisional_wanted() or DICT in (arguments := orjson.loads(text)) or ENCRYPTED in arguments:
        return encrypt_provisionally(text)
    return orjson.dumps({name: tree if name == ENUMS else _encrypt(tree) for name, tree in arguments.items()}).decode()


def open_provisional(text: str) -> str | None:
    """For a value or an input. The caller then encrypts its secrets' places. None if a key is missing."""
    if ENCRYPTED not in text or not is_provisional_wanted():
        return text
    from cryptography.fernet import InvalidToken

    try:
        opened = _open(tree := orjson.loads(text))
        if opened is tree and type(tree) is dict and not tag_of(tree):
            opened = {name: _open(item) for name, item in tree.items()}
    except InvalidToken:
        return None
    return text if opened == tree else orjson.dumps(opened).decode()


def _encrypt(tree: Tree) -> Tree:
    if tree is None or tag_of(tree) == ENCRYPTED:
        return tree
    return {ENCRYPTED: encrypt(MARK.encode() + orjson.dumps(tree))}


def _open(tree: Tree) -> Tree:
    from cryptography.fernet import MultiFernet

    if tag_of(tree) != ENCRYPTED:
        return tree
    text = MultiFernet(keys()).decrypt(tree[ENCRYPTED]).decode()
    return orjson.loads(text) if text.startswith(MARK) else tree
