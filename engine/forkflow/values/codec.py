"""The round trip of one kind of value, such as a step's results."""

from collections.abc import Callable
from enum import Enum
from typing import Any

import orjson

from forkflow.errors import DefinitionError, InvalidArgument, UnloadableValue, UnstorableValue
from forkflow.values.flatten import FLAT, Flattener, flat_json, is_flat, tree_json
from forkflow.values.loaders import Loader, Loaders, load_at
from forkflow.values.records import Model, record_of
from forkflow.values.tags import BadValue, a_type, untag

UNREADABLE = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)  # from a malformed tag
_ADVICE = "Fix the annotation or the value, then fork the workflow."


class Codec:
    """Stores and loads values of one annotation. Errors speak of `subject`, and paths start at `root`.

    A `checked` codec is for values from outside the workflow. It converts what plainly means the
    annotated type, such as "12.50" for a Decimal, and refuses the rest.
    """

    def __init__(
        self, annotation: Any, subject: str, root: str, *, checked: bool = False, advice: str = _ADVICE
    ) -> None:
        self._subject, self._root, self._advice = subject, root, advice
        loaders = Loaders("convert" if checked else "keep")
        try:
            load = loaders.compile(annotation, {})
        except BadValue as bad:
            raise DefinitionError(f"{subject}: {bad.describe(root)}.") from None
        self._has_classes = loaders.has_classes
        self._load: Loader | None = load if checked or loaders.has_classes else None
        self._checked = checked
        # Class names are clutter to a reader, so they are stored only where the trip needs them.
        self._namings = (True,) if loaders.has_choice_of_class else (False, True)

    def round_trip(self, value: Any) -> tuple[str, Any]:
        """The text to store, and the value as every replay will see it."""
        if self._load is None and is_flat(value) and (text := flat_json(value)):
            return text, value.copy() if type(value) is dict else value
        for named in self._namings:
            flattener = Flattener(named=named)
            text = self.dump(value, flattener)
            try:
                copy = self._parse(text)
                if flattener.met_class or self._has_classes or self._checked:
                    _compare(value, copy)
                return text, copy
            except BadValue as bad:
                failure = bad
        raise self._unstorable(failure) from failure.__cause__

    def dump(self, value: Any, flattener: Flattener | None = None) -> str:
        """The text to store, with no check that it comes back."""
        if not flattener and is_flat(value) and (text := flat_json(value)):
            return text
        try:
            return tree_json((flattener or Flattener()).flatten(value))
        except BadValue as bad:
            raise self._unstorable(bad) from None

    def load(self, text: str, unless: Callable[[dict[str, Any]], bool] | None = None) -> Any:
        """`unless` recognises an object that is right as JSON gives it."""
        try:
            return self._parse(text, unless)
        except BadValue as bad:
            raise UnloadableValue(
                f"{self._subject} can't be loaded: {bad.describe(self._root)}. {self._advice}"
            ) from bad.__cause__

    def _parse(self, text: str, unless: Callable[[dict[str, Any]], bool] | None = None) -> Any:
        try:
            if self._load is None:
                return load_plain(text)
            tree = orjson.loads(text)
            return tree if unless and type(tree) is dict and unless(tree) else self._load(tree)
        except UNREADABLE as error:
            raise BadValue(f"isn't a value that Forkflow wrote ({error})") from error

    def _unstorable(self, bad: BadValue) -> UnstorableValue:
        return UnstorableValue(f"{self._subject} can't be stored: {bad.describe(self._root)}.")


def dump_plain(value: Any, root: str, *, named: bool = False) -> str:
    """The text for a value whose annotation is known elsewhere, or not at all."""
    try:
        return tree_json(Flattener(named=named).flatten(value))
    except BadValue as bad:
        raise UnstorableValue(f"{bad.describe(root)}.") from None


def load_plain(text: str) -> Any:
    """A stored value without its classes: records as dicts, enums as their values."""
    tree = orjson.loads(text)
    return untag(tree) if "$" in text and '"$' in text else tree


def to_json(value: Any) -> str:
    """A value as Forkflow stores it: JSON, with tags such as `{"$decimal": "1.50"}` for what JSON lacks."""
    return dump_plain(value, "value")


def from_json(text: str) -> Any:
    try:
        return load_plain(text)
    except (*UNREADABLE, RecursionError) as error:
        raise InvalidArgument(f"{text!r:.80} isn't a value in JSON: {error}.") from None


def _compare(before: Any, after: Any) -> None:
    """Raise BadValue at the first place where `after` isn't `before`."""
    kind = type(before)
    if kind is not type(after):
        raise BadValue(
            f"is {a_type(before)} and would come back as {a_type(after)}. Make the annotation name the value's own type"
        )
    if kind is list or kind is tuple:
        _compare_items(dict(enumerate(before)), dict(enumerate(after)))
    elif kind is dict:
        _compare_items(before, after)
        _compare_keys(before, after)
    elif kind is set or kind is frozenset:
        _compare_keys(before, after)
    elif not isinstance(before, Enum) and (record := record_of(kind)):
        _compare_items(record.fields(before), record.fields(after))
        if record.hidden_state(before) != record.hidden_state(after):
            raise BadValue("has attributes outside its fields, which would be lost. Make them fields")
        if isinstance(record, Model) and record.unset(before) != record.unset(after):
            raise BadValue("would come back with other fields marked as set")
    elif repr(before) != repr(after) if _is_unequal_to_itself(before) else before != after:
        raise BadValue("would come back with another value")


def _compare_items(before: dict[Any, Any], after: dict[Any, Any]) -> None:
    if len(before) != len(after):
        raise BadValue("would come back with other items")
    for (key, item), copy in zip(before.items(), after.values(), strict=True):
        if type(item) not in FLAT or type(copy) is not type(item) or item != copy:
            load_at(key, lambda pair: _compare(*pair), (item, copy))


def _compare_keys(before: Any, after: Any) -> None:
    if {type(key) for key in before} <= {str} >= {type(key) for key in after} and set(before) == set(after):
        return
    if Flattener(named=True).flatten(set(before)) != Flattener(named=True).flatten(set(after)):
        raise BadValue("has members or keys that would come back as another type. Annotate them")


def _is_unequal_to_itself(value: Any) -> bool:
    is_nan = getattr(value, "is_nan", None)  # a signalling Decimal NaN raises when compared
    return bool(is_nan() if is_nan else value != value)
