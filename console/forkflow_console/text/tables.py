"""Reads a table as a spreadsheet, a provider or psql saves it."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from forkflow import InvalidArgument
from forkflow_console.text.fields import nearest
from forkflow_console.text.formats import shorten

_DIALECTS: list[dict[str, Any]] = [
    {"delimiter": ","},
    {"delimiter": ";"},
    {"delimiter": "\t"},
    {"delimiter": "|", "quoting": csv.QUOTE_NONE},  # psql's tables quote nothing
]
_ONE_COLUMN: dict[str, Any] = {"delimiter": "\x1f"}
_HEADER_WITHIN = 20  # lines with text, so that a table may have a title above it
_FURNITURE = re.compile(r"[-+|:= ─┼]*[-─]{3}[-+|:= ─┼]*|\(\d+ rows?\)|sep=.|")
_FORMULA = re.compile(r'^="(.*)"$')  # how exports keep a spreadsheet from reading 007 as 7


class Row(NamedTuple):
    line: int
    cells: list[str]  # as many as the header has


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[Row]
    title_lines: list[int]

    def index(self, column: str) -> int:
        """Letter case doesn't count, and neither does a space in place of _ or -."""
        found = [index for index, name in enumerate(self.header) if _plain(name) == _plain(column)]
        if len(found) > 1:
            raise InvalidArgument(f"it has several columns named {column!r}. Rename the others.")
        if not found:
            hint = nearest(column, self.header) or f"The columns are: {', '.join(self.header[:30])}."
            raise InvalidArgument(f"it has no column named {column!r}. {hint}")
        if lines := [row.line for row in self.rows if re.search("[\udc80-\udcff]", row.cells[found[0]])]:
            raise InvalidArgument(f"line {lines[0]} isn't in UTF-8. Save the file as CSV UTF-8.")
        return found[0]


def read_table(data: bytes, column: str, *, may_be_list: bool = False) -> Table:
    """Its header is the first line that names `column`. With `may_be_list`, a file with none is that column alone."""
    text = data.decode("utf-8-sig", "surrogateescape")  # only the columns that are read need be UTF-8
    if "\0" in text:
        raise InvalidArgument("it isn't text in UTF-8. Save it as CSV UTF-8.")
    csv.field_size_limit(2**31 - 1)  # another column may hold a whole input or result
    lines = io.StringIO(text, newline=None).readlines()
    top = [number for number, line in enumerate(lines, 1) if not _FURNITURE.fullmatch(line.strip())][:_HEADER_WITHIN]
    names = []
    for place, number in enumerate(top):
        for dialect in [_ONE_COLUMN, *_DIALECTS]:
            header = _cells(next(csv.reader([lines[number - 1]], skipinitialspace=True, **dialect)))
            names += header if len(header) > 1 else []
            # Further down a list, the column's name is just a value, and no header that would hide those above it.
            is_possible = len(header) > 1 or (dialect is _ONE_COLUMN and not (may_be_list and place))
            if is_possible and _plain(column) in map(_plain, header):
                return Table(header, _rows(lines, number, header, dialect), top[:place])
    if may_be_list:
        return Table([column], _rows(lines, 0, [""], _ONE_COLUMN), [])
    first = f"Its first line is {shorten(lines[top[0] - 1].strip(), 120)!r}." if top else "It is empty."
    raise InvalidArgument(f"it has no column named {column!r}. {nearest(column, names) or first}")


def _rows(lines: list[str], start: int, header: list[str], dialect: dict[str, Any]) -> list[Row]:
    reader = csv.reader((f"{line.rstrip()}\n" for line in lines[start:]), skipinitialspace=True, strict=True, **dialect)
    rows, number = [], start + 1
    try:
        for cells in map(_cells, reader):
            if any(cells[len(header) :]):
                raise InvalidArgument(
                    f"line {number} has more cells than the header, so they may be in the wrong columns. "
                    f"Quote the cells that hold {dialect['delimiter']!r}, or use psql --csv."
                )
            if any(cells) and cells != header and not _FURNITURE.fullmatch(lines[number - 1].strip()):
                rows.append(Row(number, (cells + [""] * len(header))[: len(header)]))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InvalidArgument(f"line {number} isn't valid CSV ({error}). Check its quotes.") from None
    return rows


def _cells(row: list[str]) -> list[str]:
    return [_FORMULA.sub(r"\1", cell.strip()) for cell in row]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
