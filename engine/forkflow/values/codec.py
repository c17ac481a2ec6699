"""The round trip of one kind of value, such as a step's results."""

from collections.abc import Callable
from typing import Any

import orjson

from forkflow.errors import DefinitionError, InvalidArgument, UnloadableValue, UnstorableValue
from forkflow.limits import MAX_VALUE_BYTES
from forkflow.values.bulk import LARGE, Survey
from forkflow.values.comparing import compare
from forkflow.values.encryption import ENCRYPTED, MASK, MASKED, SET_A_KEY, encrypts_all, keys, unseal
from forkflow.values.enum_names import put_names_back
from forkflow.values.exact import ExactCodec, exact_codec
from forkflow.values.flatten import Flattener, are_flat, flat_json, tree_json
from forkflow.values.loaders import Loader, Loaders, load_classless
from forkflow.values.secret_places import Places, encrypt_plain, places_of
from forkflow.values.secrets import Masked
from forkflow.values.tags import ENUMS, BadValue, Tree, untag

UNREADABLE = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)  # from a malformed tag
_ADVICE = "Fix the annotation or the value, then fork the workflow."


class Codec:
    """Stores and loads values of one annotation. Errors speak of `subject`, and paths start at `root`.

    A `checked` codec is for values from outside the workflow. It converts what plainly means the
    annotated type, such as "12.50" for a Decimal, and refuses the rest.
    """

    def __init__(
        self,
        annotation: Any,
        subject: str,
        root: str,
        *,
        checked: bool = False,
        is_input: bool = False,
        advice: str = _ADVICE,
    ) -> None:
        self._subject, self._root, self._advice = subject, root, advice
        loaders = Loaders("convert" if checked else "keep", load_classless if is_input else untag)
        try:
            load = loaders.compile(annotation, {})
        except BadValue as bad:
            raise DefinitionError(f"{subject}: {bad.describe(root)}.") from None
        self._has_classes, self.has_secrets = loaders.has_classes, loaders.has_secrets
        self.secret_places: Places = places_of(annotation) if self.has_secrets else []
        self._load: Loader | None = load if checked or loaders.has_classes else None
        self._checked = checked
        self._exact: ExactCodec | None = exact_codec(annotation, is_input=is_input) if self._load else None
        # Class names are clutter to a reader, so they are stored only where the trip needs them.
        self._namings = (True,) if loaders.has_choice_of_class else (False, True)

    def round_trip(self, value: Any) -> tuple[str, Any]:
        """The text to store, and the value as every replay will see it."""
        if self._exact:
            if trip := self._exact.round_trip(value):
                return trip
        elif self._load is None:
            if are_flat((value,)) and (flat := flat_json(value)):
                return flat.decode(), value.copy() if type(value) is dict else value
            if type(value) in (list, dict) and len(value) >= LARGE:
                survey = Survey(value, 0)
                if survey.json and len(survey.json) <= MAX_VALUE_BYTES:
                    return survey.json.decode(), survey.copy()
        for named in self._namings:
            flattener = Flattener(named=named)
            text = self.dump(value, flattener)
            try:
                copy = self._parse(text)
                if flattener.met_class or self._has_classes or self._checked:
                    compare(value, copy)
                return self.encrypt_plain(text), copy
            except BadValue as bad:
                failure = bad
        raise self._unstorable(failure) from failure.__cause__

    def checked_dump(self, value: Any) -> str:
        """Like `round_trip`, for a caller that has no use for the copy."""
        return ((self._exact and self._exact.round_trip(value, wants_copy=False)) or self.round_trip(value))[0]

    def dump(self, value: Any, flattener: Flattener | None = None) -> str:
        """The text to store, with no check that it comes back."""
        if not flattener and are_flat((value,)) and (flat := flat_json(value)):
            return flat.decode()
        try:
            return tree_json((flattener or Flattener()).flatten(value))
        except BadValue as bad:
            raise self._unstorable(bad) from None

    def load(self, text: str, unless: Callable[[dict[str, Any]], bool] | None = None) -> Any:
        """`unless` recognises an object that is right as JSON gives it."""
        try:
            return self._parse(text, unless)
        except BadValue as bad:
            problem, cause = bad.describe(self._root), bad.__cause__
            if ENCRYPTED in text and not encrypts_all():  # keys and validators' errors would quote what was encrypted
                path = bad.describe(self._root).removesuffix(bad.problem).partition("[")[0].strip()
                problem, cause = f"{path} {bad.problem.partition(': ')[0]}", None
        raise UnloadableValue(f"{self._subject} can't be loaded: {problem}. {self._advice}") from cause

    def encrypt_plain(self, text: str) -> str:
        """Encrypt what stands unencrypted where the annotation has a secret."""
        return encrypt_plain(self.secret_places, text, f"{self._subject} can't be stored: {self._root}")

    def check_key(self) -> None:
        if self.has_secrets and not keys():
            raise DefinitionError(f"{self._subject} holds a secret, which is stored encrypted, and {SET_A_KEY}.")

    def _parse(self, text: str, unless: Callable[[dict[str, Any]], bool] | None = None) -> Any:
        try:
            if self._load is None:
                return load_plain(text)
            tree = orjson.loads(text := unseal(text) if ENCRYPTED in text else text)
            if self._checked and type(tree) is dict and ENUMS in tree:
                put_names_back(tree)
            if unless and type(tree) is dict and unless(tree):
                return tree
            if self._exact and (loaded := self._exact.load(text, tree)):
                return loaded[0]
            return self._load(tree)
        except UNREADABLE as error:
            raise BadValue(f"isn't a value that Forkflow wrote ({error})") from error

    def _unstorable(self, bad: BadValue) -> UnstorableValue:
        return UnstorableValue(f"{self._subject} can't be stored: {bad.describe(self._root)}.")


def input_codec(annotation: Any, subject: str) -> Codec:
    """A record or an enum that is passed by name is refused where a typed call would refuse it."""
    return Codec(annotation, subject, "input", checked=True, is_input=True)


class _Masking(Flattener):
    def hidden(self, tree: Tree) -> Tree:
        return {MASKED: MASK}

    def secret(self, value: Any, depth: int) -> Tree:
        return {MASKED: MASK}

    def foreign(self, value: Any, depth: int) -> Tree:
        return {MASKED: MASK} if type(value) is Masked else super().foreign(value, depth)


def dump_plain(value: Any, root: str, flattener: type[Flattener] = Flattener) -> str:
    """The text for a value that is read without its classes."""
    try:
        return tree_json(flattener().flatten(value))
    except BadValue as bad:
        raise UnstorableValue(f"{bad.describe(root)}.") from None


def load_plain(text: str) -> Any:
    """A stored value without its classes: records as dicts, enums as their values."""
    tree = orjson.loads(text)
    return untag(tree) if "$" in text and '"$' in text else tree


def to_json(value: Any) -> str:
    """A `value` as Forkflow stores it: JSON, with tags such as `{"$decimal": "1.50"}` for what JSON lacks.

    Secrets are masked.

    Raises:
        UnstorableValue: The value can't be stored.
    """
    return dump_plain(value, "value", _Masking)


def from_json(text: str) -> Any:
    """The value that `text` spells, as `to_json` writes it.

    Raises:
        InvalidArgument: The text isn't such JSON.
    """
    try:
        return load_plain(text)
    except (*UNREADABLE, RecursionError) as error:
        raise InvalidArgument(f"{text!r:.80} isn't a value in JSON: {error}.") from None
