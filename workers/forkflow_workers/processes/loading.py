"""Imports the app that `module:app` names."""

import importlib
import sys
import traceback
from pathlib import Path

from forkflow.errors import DefinitionError, suggest
from forkflow.model.app import App


def load_app(target: str) -> App:
    """The module is looked for in the current folder too. `:app` may be left out."""
    location, _, attribute = target.partition(":")
    name, attribute = location.removesuffix(".py").removeprefix("./").replace("/", "."), attribute or "app"
    if not all(part.isidentifier() or part.replace("-", "_").isidentifier() for part in name.split(".")):
        raise DefinitionError(f"{target!r} should be module:app, such as billing.workflows:app.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise DefinitionError(
                f"There is no module {name!r} in {Path.cwd()} or installed. Run the command from your project's folder."
            ) from None
        raise DefinitionError(f"Importing {name!r} failed{_location(error)}: {type(error).__name__}: {error}") from None
    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        apps = [key for key, value in vars(module).items() if isinstance(value, App)]
        raise DefinitionError(f"Module {name!r} has no forkflow.App named {attribute!r}. {suggest(attribute, apps)}")
    return app


def _location(error: BaseException) -> str:
    """The innermost line that is the user's own. A SyntaxError says its place itself."""
    locations = [
        f" at {frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("importlib", "forkflow.", "forkflow_workers."))
    ]
    return locations[-1] if locations and not isinstance(error, SyntaxError) else ""
