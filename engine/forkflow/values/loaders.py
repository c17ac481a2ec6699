"""From a stored tree back to a Python value, with classes rebuilt from an annotation."""

import inspect
import types
from collections import Counter, abc, defaultdict
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import (
    IO,
    Annotated,
    Any,
    Literal,
    NewType,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

import orjson

from forkflow.values.conversions import Conversion, convert, registration_of, variant_of
from forkflow.values.encryption import SECRET
from forkflow.values.flatten import USE_A_KNOWN_TYPE
from forkflow.values.hints import Bindings, bind, class_hints, required_keys
from forkflow.values.models import Model
from forkflow.values.rebuilding import rebuild, record_subclasses, stored_class
from forkflow.values.record import Record
from forkflow.values.records import record_of
from forkflow.values.secrets import class_name, decrypt_secret, is_secret
from forkflow.values.tags import (
    BASES,
    CLASS,
    COLLECTIONS,
    DICT,
    ENUM,
    MARKS,
    SCALARS,
    TEXTS,
    BadValue,
    Tree,
    a_type,
    load_at,
    tag_of,
    untag,
    with_article,
)

Loader: TypeAlias = Callable[[Tree], Any]

_KIND_OF_TAG = {tag: kind for kind, tag in COLLECTIONS.items()}
_COLLECTIONS = (list, *COLLECTIONS, abc.Sequence, abc.MutableSequence, abc.Set, abc.Collection, abc.Iterable)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
_LEAVES = (*SCALARS, bool, types.NoneType)


class Loaders:
    """Compiles annotations into loaders, or raises BadValue for one that no stored value can meet.

    A stored value says what it is, so annotations are needed only for classes. Where a value doesn't
    match its annotation, `on_mismatch` decides: keep it as it is, convert it, or refuse it.
    """

    def __init__(self, on_mismatch: Literal["keep", "convert", "refuse"], load_any: Loader = untag) -> None:
        """`load_any` loads what has no annotation, or Any."""
        self._load_any = load_any
        self._on_mismatch = on_mismatch
        self._compiled: dict[Any, Loader] = {}
        self.has_classes = False
        self.has_choice_of_class = False
        self.has_secrets = False

    def compile(self, hint: Any, bindings: Bindings) -> Loader:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if isinstance(hint, TypeVar):
            return self.compile(bindings.get(hint, hint.__bound__ or Any), {})
        if isinstance(hint, NewType):
            return self.compile(hint.__supertype__, bindings)
        if origin is Annotated:
            return self.compile(arguments[0], bindings)
        if type(origin).__name__ == "TypeAliasType":
            inner = bind(origin, arguments, bindings)
            return self._once(hint, lambda: self.compile(origin.__value__, inner))
        if origin is Union or origin is types.UnionType:
            return self._union(arguments, bindings)
        if origin is Literal:
            return self._literal(hint, arguments)
        if hint is None or origin in _LEAVES:
            return self._leaf(types.NoneType if hint is None else hint)
        if origin in _COLLECTIONS:
            return self._collection(origin, arguments, bindings)
        if origin in _MAPPINGS:
            return self._mapping(arguments or (Any, Any), bindings)
        if not isinstance(origin, type) or origin in (Any, object):
            return self._load_any
        if is_secret(origin):
            return self._secret(origin, arguments, bindings)
        return self._class(hint, origin, bind(origin, arguments, bindings))

    def _class(self, hint: Any, cls: type, bindings: Bindings) -> Loader:
        key = (cls, *bindings.values())
        if issubclass(cls, Enum):
            return self._enum(cls)
        if registration := registration_of(cls):
            return self._converted(cls, registration, untag)
        if record := record_of(cls):
            return self._once(key, lambda: self._or_subclass(cls, self._record(record, bindings), bindings))
        if hasattr(cls, "__required_keys__"):
            return self._once(key, lambda: self._typed_dict(cls, bindings))
        if any(cls in kind.__mro__ for kind in TEXTS) and not inspect.isabstract(cls):
            return self._text(cls)
        if inspect.isabstract(cls) or getattr(cls, "_is_protocol", False):
            return self._or_subclass(cls, untag, bindings)
        if (variant := variant_of(cls)) and variant.load:
            return self._variant(cls, variant, get_args(hint), bindings)
        if not variant and (cls.__name__ == "BaseModel" or any(record_subclasses(cls))):
            return self._or_subclass(cls, lambda tree: self._mismatch(cls, tree), bindings)
        advice = f"Annotate it as {variant.base.__name__}" if variant and variant.base else USE_A_KNOWN_TYPE
        raise BadValue(f"is annotated as {cls.__name__}, which can't be stored. {advice}")

    def _secret(self, cls: type, arguments: tuple[Any, ...], bindings: Bindings) -> Loader:
        self.has_classes = self.has_secrets = True
        inner = {"SecretStr": str, "SecretBytes": bytes}.get(class_name(cls), arguments[0] if arguments else Any)
        load_inner = self.compile(inner, bindings)

        def load(tree: Tree) -> Any:
            if tag_of(tree) == SECRET:
                _, tree = decrypt_secret(tree[SECRET])
            elif tree is None or self._on_mismatch == "refuse":
                return self._mismatch(cls, tree)
            try:
                return cls(load_inner(tree))
            except BadValue:  # whose path and problem may quote the secret
                raise BadValue(f"is a secret that isn't a valid {_name_of(inner)}") from None

        return load

    def _or_subclass(self, cls: type, load_own: Loader, bindings: Bindings) -> Loader:
        self.has_classes = True

        def load(tree: Tree) -> Any:
            if type(tree) is dict and CLASS in tree and (subclass := stored_class(cls, tree)) is not cls:
                return self._class(subclass, subclass, bindings)(tree)
            return load_own(tree)

        return load

    def _converted(self, cls: type, conversion: Conversion, load_stored: Loader) -> Loader:
        self.has_classes = True
        build, base = conversion.load or cls, conversion.base or object

        def load(tree: Tree) -> Any:
            if tree is None or not isinstance(stored := load_stored(tree), base):
                return self._mismatch(cls, tree)
            return convert(build, stored, cls)

        return load

    def _text(self, cls: type) -> Loader:
        self.has_classes = True

        def load(tree: Tree) -> Any:
            if isinstance(value := untag(tree), cls):
                return value
            return convert(cls, value, cls) if type(value) is str else self._mismatch(cls, tree)

        return load

    def _variant(self, cls: type, variant: Conversion, arguments: tuple[Any, ...], bindings: Bindings) -> Loader:
        if cls is Counter and arguments:
            arguments = (*arguments, int)
        if cls is defaultdict and arguments:
            factory = get_origin(arguments[1]) or arguments[1]
            variant = variant._replace(load=lambda items: defaultdict(factory if callable(factory) else None, items))
        base: Any = variant.base
        fits = len(arguments) == 2 if base is dict else bool(arguments) and base in _COLLECTIONS
        return self._converted(cls, variant, self.compile(base[arguments] if fits else base, bindings))

    def _once(self, key: Any, build: Callable[[], Loader]) -> Loader:
        """Compile a type that may refer to itself."""
        if key not in self._compiled:
            self._compiled[key] = lambda tree: self._compiled[key](tree)
            try:
                self._compiled[key] = build()
            except BadValue:
                del self._compiled[key]
                raise
        return self._compiled[key]

    def _mismatch(self, hint: Any, tree: Tree) -> Any:
        value = untag(tree)
        if self._on_mismatch == "keep":
            return value
        if self._on_mismatch == "convert":
            try:
                return pydantic_loader(hint)(tree)
            except BadValue:
                pass
        raise BadValue(f"is {a_type(value)}, where the annotation says {_name_of(hint)}")

    def _leaf(self, kind: type) -> Loader:
        accepted = (int, float) if kind is float else kind
        tag, _, read = SCALARS.get(kind, (None, None, untag))

        def load(tree: Tree) -> Any:
            if type(tree) is kind:
                return tree
            if type(tree) is dict and tag in tree and len(tree) == 1:
                return read(tree[tag])
            value = untag(tree)
            return value if isinstance(value, accepted) else self._mismatch(kind, tree)

        return load

    def _literal(self, hint: Any, choices: tuple[Any, ...]) -> Loader:
        self.has_classes |= any(isinstance(choice, Enum) for choice in choices)

        def load(tree: Tree) -> Any:
            value = untag(tree)
            for choice in choices:
                plain = choice.value if isinstance(choice, Enum) else choice
                if plain == value and type(plain) is type(value):
                    return choice
            return self._mismatch(hint, tree)

        return load

    def _enum(self, cls: type[Enum]) -> Loader:
        self.has_classes = True

        def load(tree: Tree) -> Any:
            try:
                return cls(untag(tree))
            except ValueError:
                if tree is None:
                    return self._mismatch(cls, tree)
                raise BadValue(f"isn't a member of {cls.__name__}") from None

        return load

    def _collection(self, origin: Any, arguments: tuple[Any, ...], bindings: Bindings) -> Loader:
        fixed = origin is tuple and bool(arguments) and arguments[-1] is not Ellipsis
        loaders = [self.compile(hint, bindings) for hint in (arguments if fixed else arguments[:1] or [Any])]
        converts = self._on_mismatch == "convert" and not inspect.isabstract(origin)

        def load(tree: Tree) -> Any:
            tag = tag_of(tree)
            kind, items = (_KIND_OF_TAG[tag], tree[tag]) if tag in _KIND_OF_TAG else (list, tree)
            if type(items) is not list:
                value = untag(tree)
                return value if isinstance(value, origin) else self._mismatch(origin, tree)
            if not issubclass(kind, origin) and self._on_mismatch != "keep":
                if not converts:
                    return self._mismatch(origin, tree)
                kind = origin
            if fixed and len(items) != len(loaders):
                return self._mismatch(tuple[arguments], tree)  # type: ignore[valid-type]
            return kind([load_at(at, loaders[at if fixed else 0], item) for at, item in enumerate(items)])

        return load

    def _mapping(self, arguments: tuple[Any, ...], bindings: Bindings) -> Loader:
        load_key, load_item = (self.compile(hint, bindings) for hint in arguments)

        def load(tree: Tree) -> Any:
            if tag_of(tree) == DICT:
                pairs = [(orjson.loads(key), item) for key, item in tree[DICT].items()]
            elif _is_object(tree):
                pairs = list(_fields(tree).items())
            else:
                return self._mismatch(dict, tree)
            return {load_at(key, load_key, key): load_at(key, load_item, item) for key, item in pairs}

        return load

    def _typed_dict(self, cls: Any, bindings: Bindings) -> Loader:
        loaders = self._field_loaders(cls, lambda: class_hints(cls), bindings)
        required = required_keys(cls)

        def load(tree: Tree) -> Any:
            if not _is_object(tree):
                return self._mismatch(dict, tree)
            if self._on_mismatch != "keep" and (missing := required - tree.keys()):
                raise BadValue("is missing").under(min(missing))
            return _load_fields(loaders, tree, self._load_any)

        return load

    def _record(self, record: Record, bindings: Bindings) -> Loader:
        self.has_classes = True
        is_model = isinstance(record, Model)
        # A model checks and converts its own fields.
        compiler = _ModelFields("keep") if is_model and not isinstance(self, _ModelFields) else self
        loaders = compiler._field_loaders(record.cls, record.annotations, bindings)
        self.has_choice_of_class |= compiler.has_choice_of_class
        self.has_secrets |= compiler.has_secrets

        def load(tree: Tree) -> Any:
            if not _is_object(tree):
                if self._on_mismatch == "keep":
                    return untag(tree)
                raise BadValue(f"is {a_type(untag(tree))}, not the fields of {record.cls.__name__}")
            return rebuild(record, _load_fields(loaders, tree), tree, is_trusted=self._on_mismatch == "keep")

        return load

    def _field_loaders(self, cls: type, hints: Callable[[], Bindings], bindings: Bindings) -> dict[str, Loader]:
        try:
            annotations = hints()
        except (NameError, TypeError) as error:
            raise BadValue(f"uses {cls.__name__}, whose annotations don't resolve: {error}") from None
        return {
            name: load_at(name, lambda hint: self.compile(hint, bindings), hint) for name, hint in annotations.items()
        }

    def _union(self, members: tuple[Any, ...], bindings: Bindings) -> Loader:
        # The SDKs' request types allow an open file in place of text. A real one is refused when it is stored.
        members = tuple(member for member in members if (get_origin(member) or member) is not IO)
        others = [member for member in members if member is not types.NoneType]
        if len(others) == 1:
            load_other = self.compile(others[0], bindings)
            return lambda tree: None if tree is None else load_other(tree)

        exact = self if self._on_mismatch == "refuse" else type(self)("refuse")
        choices = [(_name_of(member), exact.compile(member, bindings), _is_class(member)) for member in members]
        # A class's instance is stored with its name here, so a value without one is plain if it can be.
        choices.sort(key=lambda choice: choice[2])
        self.has_classes |= exact.has_classes
        self.has_choice_of_class |= exact.has_classes
        self.has_secrets |= exact.has_secrets

        def load(tree: Tree) -> Any:
            stored_as = _class_name(tree)
            named = [choice for choice in choices if choice[0] == stored_as]
            if stored_as and not named:  # a subclass of a member
                named = [choice for choice in choices if choice[0] in tree.get(BASES, ())]
            for _, load_member, _ in named or choices:
                try:
                    return load_member(tree)
                except BadValue:
                    continue
            if self._on_mismatch == "keep" and stored_as is None:
                return untag(tree)
            raise BadValue(f"fits none of {', '.join(name for name, _, _ in choices)}")

        return load


class _ModelFields(Loaders):
    """Inside a pydantic model, pydantic loads the types that only it knows."""

    def _class(self, hint: Any, cls: type, bindings: Bindings) -> Loader:
        try:
            if hasattr(cls, "__get_pydantic_core_schema__") and not (record_of(cls) or registration_of(cls)):
                return pydantic_loader(hint) if not issubclass(cls, Enum) else self._enum(cls)
            return super()._class(hint, cls, bindings)
        except BadValue:
            return pydantic_loader(hint)


def load_classless(tree: Tree) -> Any:
    """Like `untag`, but refuses a record or an enum, which that would turn into plain data."""
    _refuse_classes(tree)
    return untag(tree)


def _refuse_classes(tree: Tree) -> None:
    if name := _class_name(tree):
        raise BadValue(
            f"is {with_article(name)} and would come back as {a_type(untag(tree))}. "
            "Make the annotation name the value's own type"
        )
    for key, item in tree.items() if type(tree) is dict else enumerate(tree) if type(tree) is list else ():
        if type(item) is dict or type(item) is list:
            load_at(key, _refuse_classes, item)


def _load_fields(loaders: dict[str, Loader], tree: Tree, load_other: Loader = untag) -> dict[str, Any]:
    fields = {}
    try:
        for name, item in tree.items():
            if name not in MARKS:
                fields[name] = loaders.get(name, load_other)(item)
    except BadValue as bad:
        raise bad.under(name) from bad.__cause__
    return fields


def _fields(tree: dict[str, Tree]) -> dict[str, Tree]:
    if not MARKS.isdisjoint(tree):
        return {name: item for name, item in tree.items() if name not in MARKS}
    return tree


def _is_object(tree: Tree) -> bool:
    return type(tree) is dict and (len(tree) != 1 or tag_of(tree) is None)


def _is_class(hint: Any) -> bool:
    cls = get_origin(hint) or hint
    return isinstance(cls, type) and (issubclass(cls, Enum) or record_of(cls) is not None)


def _class_name(tree: Tree) -> str | None:
    if type(tree) is not dict:
        return None
    name: str | None = tree[ENUM][0] if ENUM in tree else tree.get(CLASS)
    return name


def _name_of(hint: Any) -> str:
    cls = get_origin(hint) or hint
    return cls.__name__ if (cls is hint and isinstance(cls, type)) or _is_class(hint) else str(hint)


@lru_cache(maxsize=1024)
def pydantic_loader(hint: Any) -> Loader:
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        adapter = TypeAdapter(hint)
    except PydanticUserError:
        raise BadValue(f"is annotated as {_name_of(hint)}, which can't be stored") from None

    def load(tree: Tree) -> Any:
        try:
            return adapter.validate_python(untag(tree))
        except ValidationError as error:
            raise BadValue(f"isn't a valid {_name_of(hint)}: {error.errors()[0]['msg']}") from None

    return load
