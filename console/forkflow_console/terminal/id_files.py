"""Reads workflow ids as people have them: one a line, or in a table from a spreadsheet or psql."""

import sys
from dataclasses import dataclass
from pathlib import Path

from forkflow import InvalidArgument
from forkflow_console.text.tables import read_table

_LONGEST_ID = 255

COLUMN_HINT = "If it is a table with no column named id, name the right one with --id-column."


@dataclass(frozen=True)
class IdFile:
    ids: list[str]
    lines_without_id: list[int]


def read_file(path: str) -> bytes:
    """`-` is standard input."""
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgument(f"Can't read {path!r}: {error.strerror}.") from None


def read_ids(path: str, column: str | None) -> IdFile:
    data = read_file(path)
    try:
        table = read_table(data, column or "id", may_be_list=column is None)
        index = table.index(column or "id")
        cells = {row.line: row.cells[index] for row in table.rows}
        if too_long := [line for line, id in cells.items() if len(id) > _LONGEST_ID]:
            raise InvalidArgument(f"line {too_long[0]} is too long for an id. {COLUMN_HINT}")
        if not any(cells.values()):
            raise InvalidArgument("it holds none.")
    except InvalidArgument as error:
        name = "standard input" if path == "-" else repr(path)
        raise InvalidArgument(f"Can't take ids from {name}: {error}") from None
    without_id = table.title_lines + [line for line, id in cells.items() if not id]
    return IdFile(list(dict.fromkeys(filter(None, cells.values()))), without_id)
