"""Looks at a large plain value a column at a time, so that compiled code does the work for each item."""

from itertools import chain
from math import isfinite
from typing import Any

import orjson

from forkflow.limits import MAX_NESTING, MAX_VALUE_BYTES

LARGE = 16  # items, below which a walk is quicker

_SIZELESS = frozenset({int, bool, type(None)})


class Survey:
    """`json` is a value's JSON if it is its own tree: exactly JSON's types, and nothing that needs a tag."""

    def __init__(self, value: Any, depth: int, option: int = 0) -> None:
        """`option` is for orjson."""
        self.size = 0  # at most that of its JSON
        self.may_have_exponent = False
        self._value, self._top, self._levels = value, depth, 0
        self._key_size = 0  # at least that of its keys
        self.json = plain_json(value, option) if self._column([value], depth) else None

    def copy(self) -> Any:
        """What loading its JSON would give."""
        if self._levels == 1:
            return self._value.copy()
        if self._levels == 2 and type(self._value) is list and {dict}.issuperset(map(type, self._value)):
            return [*map(dict.copy, self._value)]
        return orjson.loads(self.json or b"")

    def _column(self, column: list[Any], depth: int) -> bool:
        kinds, self._levels = set(map(type, column)), max(self._levels, depth - self._top)
        for kind in kinds - _SIZELESS:
            items: list[Any] = column if len(kinds) == 1 else [item for item in column if type(item) is kind]
            if kind is float:
                sizes = [*filter(None, map(abs, items))]
                if not isfinite(total := sum(sizes)):
                    return False
                self.may_have_exponent |= total >= 1e15 or min(sizes, default=1) < 1e-4
            elif kind is not str and (depth >= MAX_NESTING or (kind is not list and kind is not dict)):
                return False
            else:
                self.size += (count := sum(map(len, items)))
                if self.size > MAX_VALUE_BYTES:  # before orjson is tried, which ends a process that lacks memory
                    return False
                if kind is list and not self._column([*chain.from_iterable(items)], depth + 1):
                    return False
                if kind is dict and not self._rows(items, count, depth + 1):
                    return False
        return True

    def _rows(self, rows: list[dict[Any, Any]], count: int, depth: int) -> bool:
        keys = set().union(*rows)
        if not {str}.issuperset(map(type, keys)) or "\0$" in "\0" + "\0".join(keys):
            return False
        self._key_size += count * max(map(len, keys), default=0)
        values = [*chain.from_iterable(map(dict.values, rows))]
        # Rows that are alike give columns of one type each. Any other split is as right, only slower.
        width = len(keys) if len(rows) >= LARGE and 0 < count == len(keys) * len(rows) else 1
        columns = (values[at::width] for at in range(width))
        return self._key_size <= 4 * MAX_VALUE_BYTES and all(self._column(column, depth) for column in columns)


def plain_json(value: Any, option: int) -> bytes | None:
    """None if it has a big integer, a lone surrogate, a NUL, or a key that isn't exactly a str."""
    try:
        data = orjson.dumps(value, option=option)
    except orjson.JSONEncodeError:
        return None
    return None if data.rfind(b"\\u0000") >= 0 else data  # in a fifth of the time that `in` takes
