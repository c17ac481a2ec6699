"""Everything that commands print goes through here, so no id, value or error can act on the terminal."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from forkflow_console.text import visible

Part: TypeAlias = str | tuple[str, str]  # text, or text and its style

_GAP = 2
_WIDEST_COLUMN = 48  # a longer cell pushes the rest of its own row along, so an id is never cut
_LEAST_CLIPPED = 12
_UNLIMITED = 100_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
        if not self.console.is_terminal and "COLUMNS" not in os.environ:
            self.console.width = _UNLIMITED  # whole lines, for grep and logs

    def say(self, *parts: Part, indent: int = 0) -> None:
        """A paragraph, wrapped at words."""
        self._hang(Text(" " * indent), _text(parts))

    def warn(self, message: str) -> None:
        self.finding(("Warning: ", "yellow"), message)

    def finding(self, verdict: Part, message: str) -> None:
        self._hang(_text([verdict]), _text([message]))

    def heading(self, title: str, detail: str = "") -> None:
        self.say()
        self.say((title, "bold"), (f"  {detail}", "dim"))

    def block(self, text: str, style: str = "", *, indent: int = 0) -> None:
        """Text with lines of its own, which the terminal may wrap and we don't."""
        lines = (" " * indent + visible(line.expandtabs(4)) for line in text.rstrip("\n").split("\n"))
        self._print(Text("\n".join(lines), style))

    def offer(self, purpose: str, command: str, *, indent: int = 0) -> None:
        """A command to copy, alone on one unbroken line."""
        self.say((f"{purpose}:", "dim"), indent=indent)
        self.block(command, "cyan", indent=indent + 2)

    def facts(self, facts: Iterable[tuple[str, Part | None]], *, indent: int = 0) -> None:
        """Labels and their values, without those that have none."""
        known = [(label, value) for label, value in facts if value]
        width = max((len(label) for label, _ in known), default=0) + _GAP
        for label, value in known:
            self._hang(Text.assemble(" " * indent, (label.ljust(width), "dim")), _text([value]))

    def table(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[Part]],
        *,
        right: Collection[str] = (),
        optional: Sequence[str] = (),
        clip: bool = False,
        indent: int = 0,
        empty: str = "",
    ) -> None:
        """One line for each row. To fit, it drops `optional` columns in that order, and may `clip` the last one."""
        if not (cells := [[_text([cell]) for cell in row] for row in rows]):
            self.say(empty)
            return
        widths = {
            index: min(max(cell_len(header), filled), _WIDEST_COLUMN)
            for index, header in enumerate(headers)
            if (filled := max((row[index].cell_len for row in cells), default=0))
        }
        last, room = len(headers) - 1, self.console.width - indent
        if clip and last in widths:
            widths[last] = min(widths[last], 2 * _LEAST_CLIPPED)
        for header in optional:
            if sum(widths.values()) + _GAP * (len(widths) - 1) > room:
                widths.pop(headers.index(header), None)

        def lay_out(row: Sequence[Text]) -> Text:
            line = Text(" " * indent)
            for index, width in widths.items():
                cell = row[index]
                if clip and index == last:
                    cell.truncate(max(self.console.width - line.cell_len, _LEAST_CLIPPED), overflow="ellipsis")
                padding = " " * (width - cell.cell_len)
                line += Text.assemble(*((padding, cell) if headers[index] in right else (cell, padding)), " " * _GAP)
            line.rstrip()
            return line

        if any(headers):
            cells.insert(0, [Text(header, "dim") for header in headers])
        self._print(Text("\n").join(map(lay_out, cells)))

    def busy(self, doing: str) -> AbstractContextManager[object]:
        return self.console.status(Text(doing)) if self.console.is_interactive else nullcontext()

    def _hang(self, lead: Text, text: Text) -> None:
        """Wraps `text` to the right of `lead`."""
        lines = text.wrap(self.console, max(self.console.width - lead.cell_len, 20), overflow="fold")
        for number, line in enumerate(lines):
            whole = Text.assemble(" " * lead.cell_len if number else lead, line)
            whole.rstrip()
            self._print(whole)

    def _print(self, text: Text) -> None:
        self.console.print(text, soft_wrap=True)


def _text(parts: Iterable[Part]) -> Text:
    return Text.assemble(*(visible(part) if isinstance(part, str) else (visible(part[0]), part[1]) for part in parts))
