"""The names that an app has given out. One that is taken is free again when a notebook runs its cell again."""

from collections.abc import Container

from forkflow.errors import DefinitionError
from forkflow.limits import check_name
from forkflow.model.cells import CellStatement, is_run_again, running_statement
from forkflow.model.middleware import Middleware


class Names:
    def __init__(self) -> None:
        self._origins: dict[tuple[str, str], tuple[object, CellStatement | None]] = {}  # by kind and name
        self._middleware: dict[str, tuple[Middleware, CellStatement | None]] = {}  # the latest of each class

    def for_function(self, kind: str, function: object, name: str | None, taken: Container[str]) -> str:
        """Take `name`, or else the function's own."""
        if not callable(function):
            raise DefinitionError(f"@app.{kind} decorates a function. Pass options by keyword, as in name=...")
        own_name = getattr(function, "__name__", None)
        return self.take(kind, own_name if name is None else name, taken, own_name)

    def take(self, kind: str, name: object, taken: Container[str], function_name: object = None) -> str:
        chosen, statement = check_name(f"A {kind}'s name", name), running_statement()
        if chosen in taken:
            earlier_name, earlier = self._origins.get((kind, chosen), (None, None))
            if earlier_name != function_name or not is_run_again(earlier, statement):
                raise DefinitionError(f"This app already has a {kind} named {chosen!r}. Give one of them another name.")
        self._origins[kind, chosen] = function_name, statement
        return chosen

    def replaced_by(self, middleware: Middleware) -> Middleware | None:
        """Note that it is being added. Returns the one that an earlier run of its cell added, if any."""
        name, statement = type(middleware).__qualname__, running_statement()
        earlier, origin = self._middleware.get(name, (None, None))
        self._middleware[name] = middleware, statement
        return earlier if is_run_again(origin, statement) else None
