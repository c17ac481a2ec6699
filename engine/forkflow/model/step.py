"""A step: a function whose result is checkpointed."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

from forkflow.errors import DefinitionError, InvalidArgument, suggest
from forkflow.limits import Duration, check_name, seconds
from forkflow.model.awaitable import LooksAsync
from forkflow.model.connections import asked_for
from forkflow.model.direct import call_directly
from forkflow.model.identity import check_paths
from forkflow.model.injection import Injection
from forkflow.model.parameters import Parameters
from forkflow.model.retry import NO_RETRY, Retry
from forkflow.model.scope import scope
from forkflow.values.codec import Codec
from forkflow.values.hints import signature_of
from forkflow.values.secret_places import Places, places_of

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Function = TypeVar("Function", bound=Callable[..., Any])

_VERIFY_DELAY_SECONDS = 5.0


class TransactionOptions(TypedDict, total=False):
    name: str | None
    retry: Retry | None
    timeout: Duration | None
    formerly: str | tuple[str, ...]
    once_per: str | tuple[str, ...] | None
    undoes: "Step[..., Any] | tuple[Step[..., Any], ...] | None"


class StepOptions(TransactionOptions, total=False):
    once: bool
    process: bool
    not_applied: type[BaseException] | tuple[type[BaseException], ...]


class Verifier(NamedTuple):
    function: Callable[..., Any]
    is_async: bool
    delay: float
    injection: Injection | None = None


class Step(LooksAsync, Generic[P, R]):
    """What `App.step` and `App.transaction` make of a function.

    Inside a workflow, a call is awaited and checkpointed. Anywhere else, this is the plain function.
    """

    def __init__(self, function: Callable[..., Any], isolation: str | None, /, **options: Unpack[StepOptions]) -> None:
        """With `isolation` it is a transaction, whose function takes a connection first."""
        name, retry, timeout = options["name"] or "", options.get("retry"), options.get("timeout")
        known = (TransactionOptions if isolation else StepOptions).__annotations__
        for option in options.keys() - known.keys():
            raise InvalidArgument(f"Step {name!r} has no option {option!r}. {suggest(option, known)}")
        unwrapped = inspect.unwrap(function)
        if inspect.isgeneratorfunction(unwrapped) or inspect.isasyncgenfunction(unwrapped):
            raise DefinitionError(f"Step {name!r} is a generator, which can't be checkpointed. Return a list.")
        if not isinstance(retry, Retry | None):
            raise InvalidArgument(f"Step {name!r}: write retry=forkflow.Retry(attempts=3), not {retry!r}.")
        update_wrapper(self, function)
        self.function = function
        self.name = name
        self.retry = retry or NO_RETRY
        self.timeout = None if timeout is None else seconds(f"The timeout of step {name!r}", timeout)
        self.is_async = _is_async(function)
        self.isolation = isolation
        self.kind = "transaction" if isolation else None
        self.connection = asked_for(name, function, self.is_async) if isolation else None
        self.injection = Injection(function, f"step {name!r}")
        self.substitutes: Mapping[Any, Any] = {}  # its app's, for calls outside a workflow
        injected = self.injection.names
        self.parameters = Parameters(
            function, f"step {name}", skip_first=bool(isolation), injected=injected, is_step=True
        )
        self.formerly = tuple(check_name("A former name", each) for each in _several(options.get("formerly", ())))
        self._declare_effect(options)
        self._in_process = self._importable(function) if options.get("process") else None
        self.runs_on_loop = bool(self.is_async or isolation) and not self._in_process  # a connection has its own thread

    def _importable(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if "<" in getattr(function, "__qualname__", "<") or inspect.ismethod(function):
            raise DefinitionError(
                f"Step {self.name!r} has process=True, so another process must import it. "
                "Define it with `def` at the top level of a module."
            )
        if self.injection.names:
            raise DefinitionError(
                f"Step {self.name!r} has process=True, and an Inject resource can't leave the worker's process. "
                "Make it inside the step."
            )
        return function

    def _declare_effect(self, options: StepOptions) -> None:
        name, once_per, undoes = self.name, options.get("once_per"), options.get("undoes")
        self.once_per = () if once_per is None else check_paths(name, once_per, self.parameters)
        self.once = bool(options.get("once") or self.once_per or self.isolation)
        self.verifier: Verifier | None = None
        self.not_applied = _several(options.get("not_applied", ()))
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in self.not_applied):
            raise DefinitionError(f"Step {name!r}: not_applied takes an exception class or a tuple of them.")
        if self.not_applied and not self.once:
            raise DefinitionError(f"Step {name!r} has not_applied, which is for a step with once=True or once_per.")
        self.undoes: tuple[Step[..., Any], ...] | None = None if undoes is None else _several(undoes)
        if len(self.undoes or ()) > 1 or not all(isinstance(each, Step) and each.once for each in self.undoes or ()):
            raise DefinitionError(f"Step {name!r}: undoes takes one once step or transaction, or () for none.")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[object, None, R]:
        if (running := scope.get()) is None:
            return call_directly(self, args, kwargs)  # type: ignore[no-any-return]
        return running.call_step(self, args, kwargs)  # type: ignore[no-any-return]

    @overload
    def verify(self, function: Function, /) -> Function: ...
    @overload
    def verify(self, /, *, delay: Duration = ...) -> Callable[[Function], Function]: ...
    def verify(self, function: Any = None, /, *, delay: Duration = _VERIFY_DELAY_SECONDS) -> Any:
        """Declare the function that finds out whether an effect happened, when an attempt's outcome is unknown.

        Args:
            function: It gets the step's arguments, and may have `Inject` parameters of its own. It returns the step's
                result if the effect happened, and raises `NotApplied` if it didn't. Any other error leaves the outcome
                unknown.
            delay: How long after the attempt it is asked. The default is 5 seconds.

        Raises:
            DefinitionError: This isn't a `once` step, or the function doesn't take its arguments.

        Example:
            ```python
            @charge.verify
            async def find_charge(invoice_id: str, cents: int) -> str:
                if found := await provider.find(forkflow.current().idempotency_key):
                    return found.id
                raise forkflow.NotApplied
            ```
        """
        pause = seconds("verify's delay", delay, zero=True)
        if not self.once or self.isolation:
            raise DefinitionError(
                f"Only a once step can have an unknown outcome to verify, and {self.name!r} isn't one."
            )

        def declare(function: Function) -> Function:
            if not callable(function) or isinstance(function, Step):
                raise DefinitionError(f"@{self.name}.verify decorates a plain function.")
            injection = Injection(function, f"the verify function of {self.name!r}")
            try:
                args, kwargs = self.parameters.as_call(dict.fromkeys(self.parameters.names, ()))
                if hasattr(self.function, "__wrapped__"):  # its decorator may supply some, which this then won't get
                    own = Parameters(function, "verify", injected=injection.names).names
                    if own and set(own) < set(self.parameters.names):
                        args, kwargs = (), dict.fromkeys(own)
                args, kwargs = injection.fill(None, args, kwargs)
                signature_of(function).bind(*args, **kwargs)
            except TypeError as error:
                raise DefinitionError(
                    f"The verify function of {self.name!r} must take its arguments: {error}."
                ) from None
            self.verifier = Verifier(function, _is_async(function), pause, injection)
            return function

        return declare if function is None else declare(function)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Step[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> Callable[Q, Coroutine[object, None, R]]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<step {self.name}>"

    @property
    def runs_in_process(self) -> bool:
        """Not while a test has put another function in its place, which no other process could import."""
        return self.function is self._in_process

    @property
    def names(self) -> tuple[str, ...]:
        """Oldest first."""
        return (*self.formerly, self.name)

    @cached_property
    def results(self) -> Codec:
        return Codec(self.parameters.returns(), f"The result of step {self.name!r}", "result")

    @cached_property
    def argument_secrets(self) -> Places:
        """For the ledger. A parameter's annotation needn't resolve, since nothing is loaded by it."""
        places = {}
        for name in self.parameters.names:
            with suppress(DefinitionError, NameError):
                if places_of(hint := self.parameters.annotations([name]).get(name)):
                    places[name] = hint
        return places_of(TypedDict("Arguments", places))  # type: ignore[operator]

    @cached_property
    def supplied_results(self) -> Codec:
        return Codec(self.parameters.returns(), f"The result supplied for step {self.name!r}", "result", checked=True)


def _is_async(function: Callable[..., Any]) -> bool:
    if isinstance(function, Step):  # which always looks it
        return function.is_async
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function), type(function).__call__)))


def _several(given: object) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
