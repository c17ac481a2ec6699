"""Spells command lines that can be pasted into a shell."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

Flag: TypeAlias = tuple[str, str | None]  # None for a flag that takes no value

FILTER_FLAGS = {"ids": "--id", "attributes": "--attribute"}
SOURCE_FLAGS = FILTER_FLAGS | {"version": "--from-version"}
FORK_FLAGS = {"results": "--set-result", "input": "--set-input"}
_SWITCHES = {"superseded", "unrecovered", "every_call", "trust_checkpoints", "branch", "cancel"}
# Unlike shlex.quote, this leaves the tilde in a fork's id bare, and quotes the leading = that zsh would expand.
_PLAIN = re.compile(r"[\w@%+:,./-]([\w@%+:,./=-]*|[\w@%+:,./~-]*)", re.ASCII)


class Unquoted(str):
    """Shell text with a <blank> to fill in. Left as it is, the shell refuses the line."""


def flag_name(field: str, renamed: Mapping[str, str]) -> str:
    return renamed.get(field, f"--{field.replace('_', '-')}")


def typed_fields(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Parsed flags as the fields that the text package reads."""
    return [
        (name, str(item).lower() if isinstance(item, bool) else item)
        for name, value in values.items()
        if value is not None and (value is not False or name == "superseded")
        for item in (value if isinstance(value, list) else [value])
    ]


def as_flags(fields: Iterable[tuple[str, str]], renamed: Mapping[str, str]) -> list[Flag]:
    return [
        ("--not-superseded", None)
        if (name, text) == ("superseded", "false")
        else (flag_name(name, renamed), None if name in _SWITCHES else text)
        for name, text in fields
    ]


def command_line(command: str, argument: str | None, flags: Iterable[Flag]) -> str:
    # A blank goes last, where a shell can't take the next word for a file to redirect to.
    words = [spell(flag) for flag in sorted(flags, key=lambda flag: isinstance(flag[1], Unquoted))]
    if argument is not None:
        words = [*words, "--", quote(argument)] if argument.startswith("-") else [quote(argument), *words]
    return " ".join(["forkflow", command, *words])


def spell(flag: Flag) -> str:
    name, value = flag
    if value is None:
        return name
    return f"{name}{'=' if value.startswith('-') and value != '-' else ' '}{quote(value)}"


def quote(word: str) -> str:
    if isinstance(word, Unquoted):
        return word
    if word.isprintable():
        return word if _PLAIN.fullmatch(word) else "'" + word.replace("'", "'\\''") + "'"
    escaped = (
        each if each.isprintable() and each not in "'\\!" else "".join(f"\\x{byte:02x}" for byte in _bytes(each))
        for each in word
    )
    return f"$'{''.join(escaped)}'"


def _bytes(character: str) -> bytes:
    return character.encode(errors="surrogateescape")
