"""Reads named pieces of text, each with the reader that its name calls for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias

from forkflow import InvalidArgument

Fields: TypeAlias = Iterable[tuple[str, str]]
Reader: TypeAlias = Callable[[list[str]], Any]  # from every text that was given for one name


class FieldError(InvalidArgument):
    """Keeps the field's name apart, so that each tool can point at its own flag or input."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field, self.complaint = field, problem


def read_fields(fields: Fields, readers: Mapping[str, Reader]) -> dict[str, Any]:
    texts = defaultdict(list)
    for name, text in fields:
        if name not in readers:
            raise FieldError(name, f"There is no such field. {nearest(name, readers)}".strip())
        texts[name].append(text)
    return {name: read_field(name, readers[name], given) for name, given in texts.items()}


def read_field(name: str, read: Callable[[Any], Any], given: Any) -> Any:
    try:
        return read(given)
    except InvalidArgument as error:
        raise FieldError(name, str(error)) from None


def nearest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    spellings = {choice.casefold(): choice for choice in choices}
    return "".join(
        f"Did you mean {spellings[match]!r}?" for match in get_close_matches(wrong.casefold(), spellings, n=1)
    )


def one(parse: Callable[[str], Any]) -> Reader:
    def read(texts: list[str]) -> Any:
        if len(texts) > 1:
            raise InvalidArgument(f"It takes one value, and was given {len(texts)}.")
        return parse(texts[0])

    return read


def parse_flag(text: str) -> bool:
    if text.casefold() in ("true", "yes", "on", "1"):
        return True
    if text.casefold() in ("false", "no", "off", "0"):
        return False
    raise InvalidArgument(f"{text!r} is neither true nor false.")


def parse_integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidArgument(f"{text!r} isn't a whole number.") from None
