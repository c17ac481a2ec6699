"""Makes a chosen step fail."""

import inspect
from collections.abc import Callable
from threading import Lock
from typing import Any, Self

from forkflow.errors import InvalidArgument, suggest
from forkflow.limits import check_integer
from forkflow.model.parameters import Parameters
from forkflow.model.step import Step


class InjectedError(Exception):
    """What a step that was made to fail raises, unless the test gives another error."""


class Failure:
    """Lasts until `stop`, the end of its `with` block, or the end of the test. `count` is how often it has struck."""

    def __init__(
        self,
        step: Step[..., Any],
        error: Exception | type[Exception] | None,
        times: int | None,
        when: Callable[..., object] | None,
    ) -> None:
        self.count = 0
        self._step, self._when = step, when
        self._error = _instance(error, step)
        self._times = None if times is None else check_integer("times", times)
        self._wanted = [] if when is None else _parameters_of(when, step)
        # With those that are injected, since its function is called with them.
        self._parameters = Parameters(
            vars(step)["__wrapped__"], step.name, skip_first=bool(step.isolation), is_step=True
        )
        self._is_stopped = False
        self._counting = Lock()  # plain-def steps run in threads
        self._fault: Exception | None = None
        self._function, step.function = step.function, self._call

    def stop(self) -> None:
        """Let the step run again."""
        self._is_stopped = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def remove(self) -> None:
        """Several on one step must be removed newest first."""
        self._step.function = self._function
        if self._fault:
            raise InvalidArgument(f"when= for step {self._step.name!r} raised {self._fault!r}.") from self._fault

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        with self._counting:
            if not self._is_stopped and self.count != self._times and self._is_chosen(args, kwargs):
                self.count += 1
                raise self._error.with_traceback(None)
        return self._function(*args, **kwargs)

    def _is_chosen(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if self._when is None:
            return True
        given = self._parameters.by_name(args[1:] if self._step.isolation else args, kwargs)
        arguments = self._parameters.defaults | given
        try:
            return bool(self._when(**{name: arguments.get(name, ()) for name in self._wanted}))
        except Exception as fault:  # raised in the step, it would pass for the failure that the test expects
            self._fault = fault
            return False


def _instance(error: object, step: Step[..., Any]) -> Exception:
    message = f"The test made step {step.name!r} fail."
    if error is None:
        return InjectedError(message)
    if isinstance(error, Exception):
        return error
    if isinstance(error, type) and issubclass(error, Exception):
        try:
            return error(message)
        except TypeError:
            raise InvalidArgument(f"{error.__name__} takes more than a message, so pass an instance of it.") from None
    raise InvalidArgument(f"A step fails with an exception or its class, not with {error!r}.")


def _parameters_of(when: object, step: Step[..., Any]) -> list[str]:
    if not callable(when) or inspect.iscoroutinefunction(when):
        raise InvalidArgument("when= takes a plain function of some of the step's arguments: lambda amount: amount > 9")
    known, wanted = step.parameters.names, []
    for name, parameter in inspect.signature(when).parameters.items():
        if name in known:
            wanted.append(name)
        elif parameter.default is parameter.empty:
            raise InvalidArgument(f"when= asks for {name!r}, which step {step.name!r} lacks. {suggest(name, known)}")
    return wanted
