"""Exceptions as JSON, and back as instances that the same `except` clause catches."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from typing import Any
from weakref import WeakValueDictionary

import orjson

from forkflow.errors import ForkflowError, Remedy, ReplayMismatch, StoredError
from forkflow.limits import UNSTORABLE_CHARACTER
from forkflow.values.codec import Codec
from forkflow.values.conversions import is_from, registration_of
from forkflow.values.encryption import ENCRYPTED, MASK, check_keys_for, encrypt, encrypts_all, unseal
from forkflow.values.flatten import Flattener
from forkflow.values.records import record_of
from forkflow.values.remnants import (
    Headers,
    LostValue,
    attributes_to_keep,
    headers_to_keep,
    stop_workflow,
    without_echoes,
)
from forkflow.values.tags import Tree, untag
from forkflow.values.urls import mask_urls

_MAX_TEXT = 2**16  # characters kept of a message or traceback
_MAX_FIELD = 2**18  # characters of JSON for one field or argument
_MAX_INPUT = 1000  # characters of JSON for a value that pydantic refused
_MAX_MEMBERS = 1000  # of groups
_MAX_CAUSES = 50
_MAX_ARGUMENTS = 50
_MAX_PARTS = 100  # of a list or dict that is stored part by part
_MAX_FIELD_DEPTH = 3  # such as error.orig.diag
_DRIVER_FIELDS = ("pgcode", "pgerror", "diag")  # which psycopg keeps in C, or computes from what it keeps there
# The fields of their errors describe a request, so a URL in one is masked.
_HTTP_LIBRARIES = frozenset(
    {"aiohttp", "botocore", "http", "httpx", "httpx2", "requests", "urllib", "urllib3", "websockets"}
)

# Finds classes that no module's attribute leads to, such as those defined in a function.
_classes_seen: WeakValueDictionary[str, type] = WeakValueDictionary()


class OriginalTraceback(Exception):
    """The context of a rebuilt exception, so that printing it shows where it was first raised."""


@contextmanager
def _as_the_engine() -> Iterator[None]:
    """An exception's own __str__ may read what was lost, which mustn't stop a workflow when the engine calls it."""
    token = stop_workflow.set(None)
    try:
        yield
    finally:
        stop_workflow.reset(token)


@_as_the_engine()
def dump_exception(error: BaseException) -> str:
    tree = _flatten(error, iter(range(_MAX_MEMBERS)))
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("forkflow."):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    if isinstance(error, ForkflowError):  # each front end words the remedies in its own way
        text = text.replace(str(error), error.problem)
    tree["traceback"] = _storable(mask_urls(text))
    return orjson.dumps(_sealed(tree, error) if encrypts_all() else tree).decode()


def _sealed(tree: dict[str, Tree], error: BaseException) -> dict[str, Tree]:
    """Its classes and the options of its remedies stay readable, for triage."""
    shown = {"type": tree["type"], "classes": tree["classes"], "message": MASK}
    if "remedies" in tree:
        shown["remedies"] = tree["remedies"]
        if type(error) is ReplayMismatch:  # it quotes only arguments, which are masked
            shown["message"] = tree["message"]
    return shown | {"whole": {ENCRYPTED: encrypt(orjson.dumps(tree))}}


def load_exception(text: str, where: str = "") -> Exception:
    check_keys_for(text := unseal(text))  # here, where a missing key still stops the workflow
    tree = orjson.loads(text)
    tree = tree.get("whole", tree)
    with _as_the_engine():
        error = root = _rebuild(tree)
    while root.__cause__ is not None:
        root = root.__cause__  # type: ignore[assignment]
    # Through `object`, since the class may be a frozen dataclass.
    object.__setattr__(root, "__context__", OriginalTraceback(f"{where}\n{tree.get('traceback', '')}"))
    return error


def _flatten(error: BaseException, allowance: Iterator[int], depth: int = 0, nesting: int = 0) -> dict[str, Tree]:
    cls = type(error)
    remedies = error.remedies if isinstance(error, ForkflowError) else ()
    message = mask_urls(error.problem if isinstance(error, ForkflowError) and remedies else _message(error))
    tree: dict[str, Tree] = {
        "type": cls.__name__,
        "message": _storable(message),
        "classes": [_remember(base) for base in cls.__mro__ if issubclass(base, Exception)],
        "fields": _flatten_fields(error, nesting),
    }
    if remedies:
        del tree["fields"]["remedies"]
        tree["remedies"] = dump_remedies(remedies)
    if tree["message"] != message and len(message) <= _MAX_TEXT:
        tree["exact_message"] = Flattener().flatten(message)
    if isinstance(error, BaseExceptionGroup):
        tree["args"] = [_flatten_field(mask_urls(error.message))]
        # Past the allowance, one member of each type stays, so that the same `except*` clauses match.
        first_of_type = {type(member): member for member in reversed(error.exceptions)}
        tree["exceptions"] = [
            _flatten(member, allowance, depth + 1, nesting)
            for member in error.exceptions
            if next(allowance, None) is not None or first_of_type[type(member)] is member
        ]
    else:
        arguments = _constructor_arguments(error)[:_MAX_ARGUMENTS]
        tree["args"] = [_masked(_flatten_field(item, nesting)) for item in arguments]
    if error.__cause__ is not None and depth < _MAX_CAUSES:
        tree["cause"] = _flatten(error.__cause__, allowance, depth + 1, nesting)
    return tree


def _flatten_fields(error: BaseException, nesting: int) -> dict[str, Tree]:
    """A URL that the application put in a field is data, such as a link at which to pay. In a sentence it is masked."""
    is_of_request = any(base.__module__.partition(".")[0] in _HTTP_LIBRARIES for base in type(error).__mro__)
    fields, trees = _fields(error), {}
    url = str(getattr(fields.get("request_info"), "url", fields.get("url"))) if is_of_request else ""
    for name, item in fields.items():
        if name.isidentifier():
            tree = _flatten_field(without_echoes(item, url), nesting)
            is_sentence = isinstance(item, str) and " " in item and not item.lstrip().startswith(("{", "["))
            trees[name] = _masked(tree) if is_of_request or is_sentence or name == "__notes__" else tree
    return trees


def _masked(tree: Tree) -> Tree:
    if type(tree) is list:
        return [_masked(item) for item in tree]
    if type(tree) is dict and not tree.keys() & {"$lost", "$exception", "$headers"}:  # each has a rule of its own
        return {key: _masked(item) for key, item in tree.items()}
    return mask_urls(tree) if type(tree) is str else tree


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return f"<unprintable {type(error).__name__}>"


def _storable(text: str) -> str:
    if len(text) > _MAX_TEXT:
        text = f"{text[: _MAX_TEXT // 2]} [...] {text[-_MAX_TEXT // 2 :]}"
    return UNSTORABLE_CHARACTER.sub(lambda found: repr(found[0])[1:-1], text)


def _fields(error: BaseException) -> dict[str, Any]:
    slots = [name for base in type(error).__mro__ for name in vars(base).get("__slots__", ())]
    if isinstance(error, ImportError):
        slots += ["name", "path"]
    slots += [name for name in _DRIVER_FIELDS if hasattr(type(error), name)]
    return {name: getattr(error, name) for name in slots if not name.startswith("__") and hasattr(error, name)} | vars(
        error
    )


def _builtin_base(cls: type[BaseException]) -> Any:
    return next(base for base in cls.__mro__ if base.__module__ == "builtins")


def _is_validation_error(cls: type) -> bool:
    return cls.__name__ == "ValidationError" and cls.__module__.startswith("pydantic_core")


def _constructor_arguments(error: Any) -> tuple[Any, ...]:
    if _is_validation_error(type(error)):
        return error.title, [_storable_problem(problem) for problem in error.errors(include_url=False)]
    # Unlike `args`, this includes what a builtin keeps in C fields, such as an OSError's filename.
    arguments: tuple[Any, ...] = _builtin_base(type(error)).__reduce__(error)[1]
    return arguments


def _storable_problem(problem: dict[str, Any]) -> dict[str, Any]:
    def storable(value: Any) -> Any:
        with suppress(ForkflowError):
            text, copy = Codec(Any, "", "").round_trip(value)
            if len(text) <= _MAX_INPUT:
                return copy
        return repr(value)[:200]

    context = {"ctx": {name: storable(item) for name, item in problem["ctx"].items()}} if "ctx" in problem else {}
    return problem | {"input": storable(problem["input"])} | context


def _flatten_field(value: Any, nesting: int = 0) -> Tree:
    description, kept = f"<{type(value).__name__}>", None
    if nesting > _MAX_FIELD_DEPTH:
        return {"$lost": description}
    if isinstance(value, LostValue):
        description, kept = repr(value), value._kept
    elif isinstance(value, Exception):
        return {"$exception": _flatten(value, iter(()), _MAX_CAUSES, nesting + 1)}
    elif (headers := value.kept if isinstance(value, Headers) else headers_to_keep(value)) is not None:
        return {"$headers": Flattener().flatten(headers)}
    else:
        kept = attributes_to_keep(value)
        # Where a library's object is a mapping, a dict in its place would lack its attributes.
        if (not kept or (_has_class(type(value)) and not isinstance(value, tuple))) and (
            whole := _flatten_whole(value)
        ):
            return whole[0]
        if parts := _flatten_parts(value, nesting):
            return parts
    trees = {name: _flatten_field(item, nesting + 1) for name, item in (kept or {}).items()}
    return {"$lost": description, "kept": trees} if trees else {"$lost": description}


def _flatten_parts(value: Any, nesting: int) -> Tree:
    """A list or dict that holds instances of classes, which are each stored with their class's name. Or else None."""
    if type(value) not in (list, tuple, dict) or len(value) > _MAX_PARTS:
        return None
    items = [part for pair in value.items() for part in pair] if type(value) is dict else value
    parts = [_flatten_field(item, nesting + 1) for item in items]
    text = orjson.dumps(parts)
    return None if len(text) > _MAX_FIELD or b'{"$lost"' in text else {"$parts": [type(value).__name__, parts]}


def _has_class(cls: type) -> bool:
    is_converted = bool(record_of(cls) or registration_of(cls))
    return (
        is_converted or issubclass(cls, Enum) or (is_from(cls, "stripe", "StripeObject") and not issubclass(cls, dict))
    )


def _flatten_whole(value: Any) -> tuple[Tree] | None:
    """Fields have no annotation, so one that is an instance of a class is stored with that class's name."""
    is_list = type(value) is list and bool(value)
    cls = type(value[0] if is_list else value)
    has_class = _has_class(cls)
    with suppress(Exception):  # whatever a library's class does, the error itself must be stored
        text, _ = Codec(_annotation(cls if has_class else Any, is_list), "", "").round_trip(value)
        if len(text) <= _MAX_FIELD:
            tree = orjson.loads(text)
            return ({"$instance": [_remember(cls), is_list, tree]} if has_class else tree,)
    return None


def _annotation(cls: Any, is_list: bool) -> Any:
    return list[cls] if is_list else cls


def _load_field(tree: Tree) -> Any:
    match tree:
        case {"$lost": description}:
            return LostValue(description, {name: _load_field(item) for name, item in tree.get("kept", {}).items()})
        case {"$parts": [kind, parts]}:
            items = [_load_field(part) for part in parts]
            if kind == "dict":
                return dict(zip(items[::2], items[1::2], strict=True))
            return tuple(items) if kind == "tuple" else items
        case {"$headers": headers}:
            return Headers(untag(headers))
        case {"$exception": error}:
            return _rebuild(error)
        case {"$instance": [name, is_list, value]}:
            with suppress(ForkflowError):
                return Codec(_annotation(_find(name) or Any, is_list), "", "").load(orjson.dumps(value).decode())
            return untag(value)
    return untag(tree)


def dump_remedies(remedies: Iterable[Remedy]) -> Tree:
    """Those of a workflow's error hold no result, only the steps that need one."""
    return [{**vars(each), "options": _with_results(each.options, list)} for each in remedies]


def load_remedies(tree: Tree) -> tuple[Remedy, ...]:
    def to_fill_in(steps: list[str | int]) -> object:
        return dict.fromkeys(steps, ...)

    return tuple(Remedy(**each | {"options": _with_results(each["options"], to_fill_in)}) for each in tree)


def _with_results(options: dict[str, Any], convert: Callable[[Any], object]) -> dict[str, Any]:
    return options | {"results": convert(options["results"])} if "results" in options else options


def load_fields(tree: Tree) -> dict[str, Any]:
    return {name: _load_field(item) for name, item in tree.get("fields", {}).items()}


def _remember(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    _classes_seen[name] = cls
    return name


def _find(name: str) -> type | None:
    """A class that is already loaded. A row never causes an import."""
    module, _, qualified_name = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else _classes_seen.get(name)


def _find_exception(name: str, *, may_have_moved: bool) -> type[Exception] | None:
    found = _find(name)
    if found is None and may_have_moved:
        qualified_name = name.partition(":")[2]
        namesakes = {cls for cls in _subclasses(Exception) if cls.__qualname__ == qualified_name}
        found = namesakes.pop() if len(namesakes) == 1 else None
    return found if found and issubclass(found, Exception) else None


def _subclasses(cls: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in subclasses:
        if "_is_stand_in" not in vars(subclass):
            yield subclass
            yield from _subclasses(subclass)


def _rebuild(tree: Tree) -> Exception:
    message = untag(tree.get("exact_message", tree["message"]))
    arguments = [_load_field(item) for item in tree.get("args", ())]
    if tree.get("exceptions"):
        arguments.append([_rebuild(member) for member in tree["exceptions"]])
    fields = load_fields(tree)
    for cls in _candidates(tree, message):
        with suppress(Exception):
            error: Exception = _instantiate(cls, arguments, fields)
            if str(error) == message or _is_validation_error(cls):
                break
    if isinstance(error, ForkflowError) and "remedies" in tree:
        error.offering(*load_remedies(tree["remedies"]))
    if "cause" in tree:
        object.__setattr__(error, "__cause__", _rebuild(tree["cause"]))
    return error


def _candidates(tree: Tree, message: str) -> Iterator[type[Exception]]:
    """The class itself, then ever looser stand-ins. The last one can always be built."""

    def stand_in(*bases: type[Exception]) -> Iterator[type[Exception]]:
        namespace = {"__str__": lambda _: message, "__module__": bases[0].__module__, "_is_stand_in": True}
        namespace |= {name: None for name in _DRIVER_FIELDS if name in tree.get("fields", ())}  # to be writable
        with suppress(TypeError):
            yield type(tree["type"], bases, namespace)

    for distance, name in enumerate(tree.get("classes", ())):
        if cls := _find_exception(name, may_have_moved=distance == 0):
            if distance == 0:
                if not any(hasattr(cls, name) and name in tree.get("fields", ()) for name in _DRIVER_FIELDS):
                    yield cls
                yield from stand_in(cls)
            else:
                yield from stand_in(StoredError, cls)
    yield from stand_in(StoredError)


def _instantiate(cls: Any, arguments: list[Any], fields: dict[str, Any]) -> Any:
    if _is_validation_error(cls):
        from pydantic_core import PydanticCustomError

        title, problems = arguments
        details = [
            {**each, "type": PydanticCustomError(each["type"], each["msg"], each.get("ctx"))} for each in problems
        ]
        return cls.from_exception_data(title, details)
    # A class's own __init__ may take anything, so only its builtin base's runs.
    base = _builtin_base(cls)
    try:
        error = base.__new__(cls, *arguments)
    except TypeError:  # a class that is written in C must make its own instances
        error = cls.__new__(cls)
    base.__init__(error, *arguments)
    for name, item in fields.items():
        with suppress(AttributeError, TypeError):
            object.__setattr__(error, name, item)
    return error
