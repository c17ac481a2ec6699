"""A workflow with its arguments and options, ready to start."""

from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar, Unpack, cast

from forkflow.errors import InvalidArgument, not_in_a_workflow, suggest
from forkflow.limits import FORK_MARK, MAX_INTEGER, Duration, check_integer, check_name, seconds
from forkflow.model.queue import Queue
from forkflow.model.scope import scope
from forkflow.values.encryption import encrypts_all, seal_each
from forkflow.values.incoming import dump_incoming

if TYPE_CHECKING:
    from forkflow.model.workflow import Workflow

R = TypeVar("R")

START_IT = "Pass it to `await client.start(...)` there."


class Options(TypedDict, total=False):
    id: str | None
    queue: str | Queue | None
    priority: int | None
    delay: Duration | None
    timeout: Duration | None
    version: str | None
    attributes: Mapping[str, Any] | None
    key: str | None
    dedupe: str | None
    debounce: Duration | None


class Call(Generic[R]):
    """A workflow with its arguments. Pass it to `Client.start`, or await it in a workflow to run it as a child.

    Calling a workflow, as in `bill("c42")`, builds one. `Call("bill", customer="c42")` needs none of its code.

    Args:
        workflow: The workflow's name.
        **arguments: Its input, by parameter name.
    """

    __slots__ = ("arguments", "definition", "settings", "workflow")

    def __init__(self: "Call[Any]", workflow: str, /, **arguments: Any) -> None:
        self.workflow = check_name("A workflow's name", workflow)
        self.arguments = arguments
        self.settings: Options = {}
        self.definition: Workflow[..., R] | None = None

    @classmethod
    def build(
        cls,
        workflow: str,
        arguments: dict[str, Any],
        settings: Options,
        definition: "Workflow[..., R] | None",
    ) -> "Call[R]":
        call = object.__new__(cls)
        call.workflow, call.arguments = workflow, arguments
        call.settings, call.definition = settings, definition
        return call

    def options(self, **options: Unpack[Options]) -> "Call[R]":
        """A copy with these options. None leaves an option as it was.

        Args:
            id: Starting the same id again gives the same workflow, even one that failed.
            queue: The default is "default".
            priority: Within a queue, higher goes first. The default is 0.
            delay: The workflow stays PENDING for this long.
            timeout: It ends as ERROR after this long.
            version: Only workers of this version run it. The default is the current version.
            attributes: Values to filter by, which children inherit and logs carry.
            key: Keys take turns in a queue, so that one tenant's backlog doesn't hold up another's.
            dedupe: While a live workflow of this name holds the same text, starting gives that workflow.
            debounce: With `dedupe`, wait this long. Each further start replaces the input and begins the wait anew.

        Raises:
            InvalidArgument: There is no such option, or its value is wrong.
        """
        return self.build(self.workflow, self.arguments, self.settings | check_options(options), self.definition)

    def stored_input(self) -> str:
        if self.definition:
            text = self.definition.dump_input(self.arguments)
        else:
            root = f"The input of workflow {self.workflow!r} can't be stored: input"
            text = dump_incoming(self.arguments, root, name_enums=False)
        return seal_each(text) if encrypts_all() else text

    def __await__(self) -> Generator[Any, None, R]:
        """Inside a workflow, run this as a child and wait for its result."""
        if (running := scope.get()) is None:
            raise not_in_a_workflow(f"Awaiting workflow {self.workflow!r}", START_IT, in_step=False)
        return running.run_child(self).__await__()

    def __repr__(self) -> str:
        return f"<call of {self.workflow}({', '.join(self.arguments)})>"


def check_debounce(settings: Options) -> None:
    if "debounce" in settings and (settings.get("delay") or "dedupe" not in settings):
        raise InvalidArgument(
            "A debounce needs a dedupe key, which says which starts are the same, and can't have a delay."
        )


def _check_id(what: str, id: object) -> str:
    checked = check_name(what, id)
    if FORK_MARK in checked:
        raise InvalidArgument(
            f"{what} can't contain {FORK_MARK}, which marks the ids of forks. "
            "To build on a workflow's own id, use forkflow.current().first_id."
        )
    return checked


def _check_attributes(what: str, attributes: object) -> Mapping[str, Any]:
    if not isinstance(attributes, Mapping) or not all(isinstance(key, str) for key in attributes):
        raise InvalidArgument(f"{what} must be a mapping with string keys.")
    return dict(attributes)


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "id": _check_id,
    "queue": lambda what, queue: queue.name if isinstance(queue, Queue) else check_name(what, queue),
    "priority": partial(check_integer, least=-MAX_INTEGER),
    "delay": partial(seconds, zero=True),
    "timeout": seconds,
    "version": check_name,
    "key": check_name,
    "dedupe": check_name,
    "debounce": seconds,
    "attributes": _check_attributes,
}


def check_options(options: Mapping[str, object]) -> Options:
    checked = {}
    for name, value in options.items():
        if name not in _CHECKS:
            raise InvalidArgument(f"There is no option {name!r}. {suggest(name, _CHECKS)}")
        if value is not None:
            checked[name] = _CHECKS[name](name, value)
    return cast(Options, checked)
