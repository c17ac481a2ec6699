"""The reference is generated from docstrings, so each public name needs a `:::` line there, and a full docstring."""

import inspect
import re
from enum import Enum
from importlib import import_module
from pkgutil import resolve_name
from typing import Unpack, get_args, get_origin

import pytest

from tests.support import ROOT

MODULES = [
    *("forkflow", "forkflow.local", "forkflow.pydantic_ai"),
    *("forkflow_workers", "forkflow_workers.testing", "forkflow_console.dashboard"),
]
PAGE = (ROOT / "docs/reference.md").read_text()
OPTIONS = dict(re.findall(r"^::: (\S+)(?:\n    options: (.*))?", PAGE, re.MULTILINE))


def test_the_reference_has_every_public_name():
    public = {f"{module}.{name}" for module in MODULES for name in import_module(module).__all__}
    # The blocking classes are made from the async ones, and Secret is pydantic's, so these have no docstring here.
    in_prose = {f"forkflow.{name}" for name in re.findall(r"`(Sync\w+|Secret)\b", PAGE)}
    assert public == OPTIONS.keys() | in_prose


def test_the_reference_has_every_environment_variable():
    sources = [path for folder in ("engine", "workers", "console") for path in (ROOT / folder).rglob("*.py")]
    used = {name for path in sources for name in re.findall(r"\bFORKFLOW_\w+", path.read_text())}
    assert used == set(re.findall(r"^\| `(FORKFLOW_\w+)`", PAGE, re.MULTILINE))


def parameters(function, text):
    """Keyword options may be described as a whole, or else each must be."""
    for name, parameter in inspect.signature(function).parameters.items():
        if get_origin(parameter.annotation) is Unpack and name not in mentioned_in(text):
            yield from get_args(parameter.annotation)[0].__annotations__
        elif name != "self":
            yield name


def mentioned_in(text):
    """A plain word may be there by chance, so a term counts as code, or at the head of its own entry."""
    return re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`|^ +\**\w+:", text, re.MULTILINE)))


def terms_of(thing, options):
    """What its docstring must mention."""
    if not inspect.isclass(thing):
        return parameters(thing, thing.__doc__)
    if issubclass(thing, Enum):
        return list(thing.__members__)
    if hasattr(thing, "__match_args__"):  # a record's fields
        return [name for name in thing.__match_args__ if not name.startswith("_")]
    is_made_by_users = inspect.isfunction(thing.__init__) and "merge_init_into_class: false" not in options
    return parameters(thing.__init__, thing.__doc__) if is_made_by_users else []


def methods_of(cls, options):
    """Those that the reference shows: every public one, unless its `members` option chooses."""
    chosen = re.search(r"members: (false|\[.*?\])", options)
    for base in (each for each in cls.__mro__ if each.__module__.startswith("forkflow")):
        for name, member in vars(base).items():
            function = member.fget if isinstance(member, property) else member
            is_shown = name in re.findall(r"\w+", chosen[1]) if chosen else not name.startswith("_")
            if is_shown and inspect.isfunction(function):
                yield function


def gaps_in(thing, options=""):
    text = thing.__doc__ or ""
    if not text or text.startswith(f"{thing.__name__}("):  # as a dataclass makes one up
        return [f"{thing.__qualname__} has no docstring"]
    named = mentioned_in(text)
    return [f"{thing.__qualname__} doesn't mention {term}" for term in terms_of(thing, options) if term not in named]


@pytest.mark.parametrize("path", sorted(OPTIONS.keys() - {"forkflow.Inject", "forkflow.INJECTED"}))
def test_a_docstring_mentions_each_parameter(path):
    thing, options = resolve_name(path), OPTIONS[path]
    methods = methods_of(thing, options) if inspect.isclass(thing) else []
    assert gaps_in(thing, options) + [gap for method in methods for gap in gaps_in(method)] == []
