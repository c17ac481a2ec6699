"""Resolves annotations, also those whose names are imported only under `if TYPE_CHECKING:`."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NotRequired, Required, TypeAlias, TypeVar, get_origin, get_type_hints

Bindings: TypeAlias = dict[Any, Any]  # type variables, and what they stand for here


def bind(generic: Any, arguments: Sequence[Any], outer: Bindings) -> Bindings:
    parameters = getattr(generic, "__parameters__", ())
    resolved = (outer.get(hint, hint) if isinstance(hint, TypeVar) else hint for hint in arguments)
    return dict(zip(parameters, resolved, strict=False))


def signature_of(function: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # which would evaluate every annotation now
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)
    return inspect.signature(function, follow_wrapped=follow_wrapped)


def function_hints(function: Callable[..., Any], written: dict[str, Any]) -> dict[str, Any]:
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    holder = SimpleNamespace(__annotations__=written)
    return _resolve(lambda names: get_type_hints(holder, namespace, names), [namespace.get("__name__", "")], {})


def class_hints(cls: type, *, include_extras: bool = False) -> dict[str, Any]:
    # The class's own name resolves even when it is defined inside a function.
    return _resolve(
        lambda names: get_type_hints(cls, localns=names, include_extras=include_extras),
        [base.__module__ for base in cls.__mro__],
        {cls.__name__: cls},
    )


def required_keys(typed_dict: Any) -> set[str]:
    """`__required_keys__` overlooks Required and NotRequired in annotations that are postponed."""
    origins = {name: get_origin(hint) for name, hint in class_hints(typed_dict, include_extras=True).items()}
    return {
        name
        for name, origin in origins.items()
        if origin is Required or (origin is not NotRequired and name in typed_dict.__required_keys__)
    }


def _resolve(
    evaluate: Callable[[dict[str, Any]], dict[str, Any]], modules: list[str], names: dict[str, Any]
) -> dict[str, Any]:
    """Only the imports that these annotations need are run."""
    while True:
        try:
            return evaluate(names)
        except NameError as error:
            if not error.name or error.name in names or not (found := _import_guarded(error.name, modules)):
                raise
            names = names | found


def _import_guarded(name: str, modules: Iterable[str]) -> dict[str, Any]:
    for module in filter(None, map(sys.modules.get, modules)):
        for statement in _guarded_imports(module):
            statement.names = [each for each in statement.names if (each.asname or each.name.split(".")[0]) == name]
            if statement.names:
                namespace = {"__name__": module.__name__, "__package__": module.__package__}
                with suppress(ImportError):  # such as a package of stubs
                    exec(compile(ast.Module([statement], []), module.__name__, "exec"), namespace)
                    return {name: namespace[name]}
    return {}


def _guarded_imports(module: Any) -> Iterator[ast.Import | ast.ImportFrom]:
    try:
        statements = ast.parse(inspect.getsource(module)).body
    except (OSError, TypeError, SyntaxError):
        return
    for guard in statements:
        if isinstance(guard, ast.If) and ast.unparse(guard.test).rpartition(".")[2] == "TYPE_CHECKING":
            yield from (each for each in guard.body if isinstance(each, ast.Import | ast.ImportFrom))
