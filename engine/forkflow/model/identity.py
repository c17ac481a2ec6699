"""`once_per`: which of a step's arguments identify its effect."""

from collections.abc import Mapping
from typing import Any

from forkflow.errors import DefinitionError, InvalidArgument, suggest
from forkflow.model.parameters import Parameters


def check_paths(step: str, once_per: object, parameters: Parameters) -> tuple[str, ...]:
    paths = (once_per,) if isinstance(once_per, str) else once_per
    if not isinstance(paths, tuple | list) or not paths or not all(map(_is_path, paths)):
        raise DefinitionError(
            f'Step {step!r}: once_per takes a parameter, a path such as "invoice.id", or a tuple of them.'
        )
    for name in (path.partition(".")[0] for path in paths):
        if name not in parameters.names:
            raise DefinitionError(
                f"Step {step!r} has no parameter {name!r} for once_per. {suggest(name, parameters.names)}"
            )
    return tuple(sorted(set(paths)))


def check_places(
    step: str, paths: tuple[str, ...], parameters: Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    for name in (path.partition(".")[0] for path in paths):
        if parameters.may_be_misplaced(name, args, kwargs):
            raise InvalidArgument(
                f"Step {step!r} runs once per {name!r}, and its decorator may pass arguments of its own, so their "
                f"places don't say which one that is. Pass {name}= by keyword."
            )


def _is_path(path: object) -> bool:
    return isinstance(path, str) and all(path.split("."))


def values_at(step: str, paths: tuple[str, ...], arguments: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for path in paths:
        try:
            values[path] = _follow(path, arguments)
        except (LookupError, AttributeError):
            raise InvalidArgument(
                f"Step {step!r} runs once per {path!r}, and this call's arguments have none."
            ) from None
        if values[path] is None:  # as for rows that aren't saved yet, which would all count as one
            raise InvalidArgument(f"Step {step!r} runs once per {path!r}, and that is None in this call.")
    return values


def _follow(path: str, value: Any) -> Any:
    for part in path.split("."):
        value = value[part] if isinstance(value, Mapping) else getattr(value, part)
    return value
