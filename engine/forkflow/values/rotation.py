"""Encrypts stored JSON anew, with the first key."""

import orjson

from forkflow.values.encryption import ENCRYPTED, SECRET, encrypt, keys
from forkflow.values.provisional import MARK
from forkflow.values.tags import DICT, Tree, tag_of


class Rotation:
    def __init__(self) -> None:
        self._keys = keys()
        self.met_unreadable = False  # a part that no key opens, which is left as it is

    def rotate(self, text: str) -> str:
        """The same text if the first key wrote all of it."""
        if SECRET not in text and ENCRYPTED not in text:
            return text
        rotated = self._tree(tree := orjson.loads(text))
        return text if rotated == tree else orjson.dumps(rotated).decode()

    def _tree(self, tree: Tree) -> Tree:
        if type(tree) is list:
            return [self._tree(item) for item in tree]
        if type(tree) is not dict:
            return tree
        if (tag := tag_of(tree)) in (SECRET, ENCRYPTED):
            return {tag: self._token(tree[tag])}
        if tag == DICT:
            return {DICT: {self.rotate(key): self._tree(item) for key, item in tree[DICT].items()}}
        return {key: self._tree(item) for key, item in tree.items()}

    def _token(self, token: str) -> str:
        from cryptography.fernet import InvalidToken

        for number, key in enumerate(self._keys):
            try:
                text = key.decrypt(token).decode()
            except InvalidToken:
                continue
            rotated = MARK * text.startswith(MARK) + self.rotate(text.removeprefix(MARK))
            return encrypt(rotated.encode()) if number or rotated != text else token
        self.met_unreadable = True
        return token
