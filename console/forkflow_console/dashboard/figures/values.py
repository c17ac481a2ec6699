"""Values and errors, laid out for reading. All of it is plain text, which the templates escape."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

import orjson

import forkflow
from forkflow import ErrorInfo, Folded, StepInfo

FOLD = 2000  # bytes of a value that a page shows in place

_TAG = re.compile(r'\{\n +("\$\w+": "[^\n]*")\n *\}')
_OPEN_STRING = r'"(?:[^"\\]|\\.)*+'  # a preview may end inside one
_TOKEN = re.compile(rf'(?P<name>{_OPEN_STRING}"(?=:))|(?P<string>{_OPEN_STRING}"?)|(?P<literal>[-+.\w]+)|[^-+."\w]+')


def pretty(value: object) -> str:
    """Indented JSON in the stored spelling, with tags such as `{"$decimal": "1.50"}` on one line."""
    if isinstance(value, Folded):
        return f"{value.preview}…"
    return _TAG.sub(r"{\1}", orjson.dumps(orjson.loads(forkflow.to_json(value)), option=orjson.OPT_INDENT_2).decode())


def tokens(value: object) -> Iterator[tuple[str | None, str]]:
    """The pieces of `pretty`, each with its kind, for colour."""
    return ((found.lastgroup, found[0]) for found in _TOKEN.finditer(pretty(value)))


def error_details(error: ErrorInfo) -> str:
    """A traceback already shows the causes."""
    fields = "".join(f"\n{name} = {value!r}" for name, value in error.fields.items())
    return f"{(error.traceback or str(error)).rstrip()}\n{fields}".rstrip()


def difference(source: StepInfo | None, fork: StepInfo | None) -> list[list[tuple[bool, str]]]:
    """The lines of both outcomes, each with whether the other side lacks it."""
    before, after = _outcome(source), _outcome(fork)
    blocks = SequenceMatcher(None, before, after).get_matching_blocks()
    shared = [{block[side] + offset for block in blocks for offset in range(block.size)} for side in (0, 1)]
    return [
        [(number not in same, line) for number, line in enumerate(lines)]
        for lines, same in zip((before, after), shared, strict=True)
    ]


def _outcome(step: StepInfo | None) -> list[str]:
    if step and step.error:
        return str(step.error)[:FOLD].split("\n")
    return pretty(step.result).split("\n") if step and step.status == "SUCCESS" else []
