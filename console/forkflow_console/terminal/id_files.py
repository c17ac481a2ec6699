"""Reads workflow ids as people have them: one a line, or in a table from a spreadsheet or psql."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from forkflow import InvalidArgument
from forkflow_console.text import nearest, shorten

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # lines, so a table may have a title above it
_RULE = re.compile(r"[-+|:= ─┼]*[-─]{3}[-+|:= ─┼]*")
_FURNITURE = re.compile(rf"{_RULE.pattern}|\(\d+ rows?\)|sep=.")
_FORMULA = re.compile(r'="(.*)"')  # how exports keep a spreadsheet from reading 007 as 7
_LONGEST_ID = 255

COLUMN_HINT = "If it is a table with no column named id, name the right one with --id-column."


@dataclass(frozen=True)
class IdFile:
    ids: list[str]
    lines_without_id: list[int]


def read_ids(path: str, column: str | None) -> IdFile:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgument(f"Can't read {path!r}: {error.strerror}.") from None
    try:
        # Only the ids need be UTF-8, whatever the other columns hold.
        return parse_ids(data.decode("utf-8-sig", "surrogateescape"), column)
    except InvalidArgument as error:
        raise InvalidArgument(
            f"Can't take ids from {'standard input' if path == '-' else repr(path)}: {error}"
        ) from None


def parse_ids(text: str, column: str | None) -> IdFile:
    if "\0" in text:
        raise InvalidArgument("it isn't text in UTF-8. Save it as CSV UTF-8.")
    csv.field_size_limit(2**31 - 1)  # another column may hold a whole input or result
    ids: dict[str, None] = {}
    without_id = []
    for number, cell in _id_cells(io.StringIO(text, newline=None).readlines(), column):
        id = _FORMULA.sub(r"\1", cell) if _FORMULA.fullmatch(cell) else cell
        if re.search("[\udc80-\udcff]", id):
            raise InvalidArgument(f"line {number} isn't in UTF-8. Save the file as CSV UTF-8.")
        if len(id) > _LONGEST_ID:
            raise InvalidArgument(f"line {number} is too long for an id. {COLUMN_HINT}")
        if id:
            ids[id] = None
        else:
            without_id.append(number)
    if not ids:
        raise InvalidArgument("it holds none.")
    return IdFile(list(ids), without_id)


def _id_cells(lines: list[str], column: str | None) -> Iterator[tuple[int, str]]:
    """The number of each line that holds data, with its id or else nothing."""
    name = (column or "id").strip().casefold()
    filled = [(number, line.strip()) for number, line in enumerate(lines, 1) if _holds_data(line)]
    for place, (number, line) in enumerate(filled[:_HEADER_WITHIN]):
        title = [(above, "") for above, _ in filled[:place]]
        if _unquote(line).casefold() == name and "\t" not in lines[number - 1]:
            # Further down a plain list, "id" is just an id, and no header that would hide those above it.
            if place == 0 or column or _is_underlined(lines, number):
                return chain(title, ((number, _unquote(line)) for number, line in filled[place + 1 :]))
            continue
        for delimiter in _DELIMITERS:
            if name in (header := [cell.casefold() for cell in _split(lines[number - 1], delimiter)]):
                if header.count(name) > 1:
                    raise InvalidArgument(f"line {number} has several columns named {name!r}. Rename the others.")
                return chain(title, _column(lines, number, delimiter, header, name))
    if column is not None and filled:
        names = [cell for each in _DELIMITERS for cell in _split(filled[0][1], each)]
        hint = nearest(column, names) or f"Its first line is {shorten(filled[0][1], 80)!r}."
        raise InvalidArgument(f"it has no column named {column!r}. {hint}")
    return ((number, _unquote(line)) for number, line in filled)


def _column(lines: list[str], start: int, delimiter: str, header: list[str], name: str) -> Iterator[tuple[int, str]]:
    quoting = csv.QUOTE_NONE if _is_underlined(lines, start) else csv.QUOTE_MINIMAL  # psql's tables quote nothing
    rows = csv.reader(lines[start:], delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
    index, number = header.index(name), start + 1
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise InvalidArgument(
                    f"line {number} has more cells than the header, so its id is in doubt. "
                    f"Quote the cells that hold {delimiter!r}, or use psql --csv."
                )
            if any(cells) and _holds_data(lines[number - 1]) and [cell.casefold() for cell in cells] != header:
                yield number, "".join(cells[index : index + 1])
            number = start + rows.line_num + 1
    except csv.Error as error:
        raise InvalidArgument(f"line {number} isn't valid CSV ({error}). Check its quotes.") from None


def _holds_data(line: str) -> bool:
    return bool(line.strip()) and not _FURNITURE.fullmatch(line.strip())


def _is_underlined(lines: list[str], number: int) -> bool:
    return any(_RULE.fullmatch(line.strip()) for line in lines[number : number + 1])


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
