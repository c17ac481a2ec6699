"""The engine's messages name Python options. This turns those into flags."""

import json
import re
from ast import literal_eval

from forkflow_console.terminal.flags import FILTER_FLAGS, FORK_FLAGS, Flag, Unquoted, flag_name, quote, spell
from forkflow_console.text import FORK_FIELDS

_OPTIONS = (*FORK_FIELDS, "recovery", "older_than", "dedupe", "debounce", "source", "status")
_PHRASES = {
    "`client.recoveries()`": "`forkflow recoveries`",
    "`client.stranded()`": "`forkflow doctor`",
    "`client.steps`": "`forkflow show`",
    "the filter of a group that `client.failures` found": "a command that `forkflow failures` printed",
    "Call fork_many again": "Run `forkflow fork` again",
}
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_MENTION = re.compile(
    rf"""(?<!\w)(?:
        (?:{_STRING})  # users' names come quoted, and stay as they are
        | (?P<phrase>{"|".join(map(re.escape, _PHRASES))})
        | Filter's\ (?P<filter>\w+)
        | results=\{{(?P<supplied>{_STRING}|\d+):\ \.\.\.\}}
        | (?P<option>{"|".join(_OPTIONS)})=(?P<value>True|{_STRING}|\[(?:(?:{_STRING})(?:,\ )?)+\])?
        | (?P<bare>{"|".join(name for name in _OPTIONS if "_" in name)})\b
    )""",
    re.VERBOSE,
)


def with_flags(message: str) -> str:
    return _MENTION.sub(
        lambda mention: _PHRASES.get(mention["phrase"]) or " ".join(map(spell, _flags(mention))) or mention[0], message
    )


def remedies(message: str) -> list[list[Flag]]:
    """The ways to fork that a message spells out in full."""
    return [_flags(mention) for mention in _MENTION.finditer(message) if mention["value"] or mention["supplied"]]


def supply(step: str) -> Flag:
    """The flag that gives a step's result, with the result left blank."""
    if re.search(r"[.=]|^\s*\{", step):  # which `name=value` would misread
        return "--set-result", Unquoted(quote(f"{{{json.dumps(step)}:") + "<result>'}'")
    return "--set-result", Unquoted(quote(f"{step}=") + "<result>")


def _flags(mention: re.Match[str]) -> list[Flag]:
    if mention["filter"]:
        return [(flag_name(mention["filter"], FILTER_FLAGS), None)]
    if not (name := mention["option"] or mention["bare"] or mention["supplied"]):
        return []
    try:
        value = literal_eval(mention["supplied"] or mention["value"] or "True")
    except (ValueError, SyntaxError):  # users' own errors can say anything
        return []
    if mention["supplied"]:
        return [supply(str(value))]
    values = [None] if value is True else value if isinstance(value, list) else [value]
    return [(flag_name(name, FORK_FLAGS), each) for each in values]
