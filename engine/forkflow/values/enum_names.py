"""Keeps the names of an input's enums beside its arguments, since filters match an enum by its value.

`{"colour": "red", "$enums": [["Colour", "colour"]]}` gives each one's class, and then its path in the JSON.
"""

from collections.abc import Container
from functools import reduce
from operator import getitem
from typing import Any

from forkflow.values.tags import ENUM, ENUMS, Tree


def set_names_aside(arguments: dict[str, Tree]) -> dict[str, Tree]:
    names: list[list[Any]] = []

    def strip(tree: Tree, path: list[Any]) -> Tree:
        if type(tree) is list:
            return [strip(item, [*path, at]) for at, item in enumerate(tree)]
        if type(tree) is not dict:
            return tree
        if ENUM in tree:
            names.append([tree[ENUM][0], *path])
            return tree[ENUM][1]
        return {key: strip(item, [*path, key]) for key, item in tree.items()}

    stripped: dict[str, Tree] = strip(arguments, [])
    return stripped | {ENUMS: names} if names else stripped


def put_names_back(arguments: dict[str, Tree]) -> None:
    for name, *path, last in arguments.pop(ENUMS):
        holder: Tree = reduce(getitem, path, arguments)
        holder[last] = {ENUM: [name, holder[last]]}


def merge_arguments(stored: dict[str, Tree], changed: dict[str, Tree], removed: Container[str]) -> dict[str, Tree]:
    kept = [each for each in stored.get(ENUMS, ()) if each[1] not in changed and each[1] not in removed]
    merged = {name: tree for name, tree in (stored | changed).items() if name not in removed and name != ENUMS}
    return merged | {ENUMS: names} if (names := kept + changed.get(ENUMS, [])) else merged
