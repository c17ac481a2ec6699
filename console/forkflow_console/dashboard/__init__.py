"""The web dashboard: an ASGI app that you serve with `forkflow dashboard`, or mount in your own."""

from importlib.util import find_spec

from forkflow import ForkflowError


class MissingExtra(ForkflowError, ImportError):
    pass


if _missing := [name for name in ("jinja2", "python_multipart", "starlette", "uvicorn") if not find_spec(name)]:
    raise MissingExtra(
        f"The dashboard needs {', '.join(_missing)}. Install Forkflow with its `dashboard` extra: "
        'run pip install ".[dashboard]" in its folder.'
    )

from forkflow_console.dashboard.app import Dashboard  # noqa: E402

__all__ = ["Dashboard"]
