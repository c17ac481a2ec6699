"""An app: one version of a set of steps and workflows."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import (
    Any,
    Concatenate,
    Literal,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    TypeVar,
    Unpack,
    get_args,
    overload,
)
from zoneinfo import ZoneInfo

from forkflow.errors import DefinitionError, suggest
from forkflow.limits import Duration, check_name, seconds
from forkflow.model.call import Call
from forkflow.model.decorators import StepDecorator, TransactionDecorator, WorkflowDecorator
from forkflow.model.failure_hooks import FailureHook, FailureHooks, HookOptions
from forkflow.model.info import WorkflowInfo
from forkflow.model.injection import Injection
from forkflow.model.middleware import Chain, Middleware, check_middleware
from forkflow.model.names import Names
from forkflow.model.queue import Limit, Queue, RateLike
from forkflow.model.resources import Lifespan
from forkflow.model.schedule import CatchUp, Schedule
from forkflow.model.step import Step, StepOptions, TransactionOptions
from forkflow.model.workflow import Workflow
from forkflow.values.encryption import SET_A_KEY, encrypts_all, keys

P = ParamSpec("P")
R = TypeVar("R")
Opener = TypeVar("Opener", bound=Callable[..., AsyncIterator[Any] | AbstractAsyncContextManager[Any]])
Hook = TypeVar("Hook", bound=Callable[Concatenate[WorkflowInfo, ...], Awaitable[object]])

DEFAULT_VERSION = "default"

Isolation: TypeAlias = Literal["read_committed", "repeatable_read", "serializable"]


class Retention(NamedTuple):
    seconds: float
    keep_failures: bool


class App:
    """One version of a set of steps, workflows, queues and schedules.

    Args:
        version: Names this version of the code, by default "default". A workflow runs only on its version's workers.
        adopt: Have its workers upgrade the workflows whose own version has no live worker.

    Example:
        ```python
        app = forkflow.App(version="v2")
        ```
    """

    def __init__(self, version: str = DEFAULT_VERSION, *, adopt: bool = False) -> None:
        self.adopt = adopt
        self.version = check_name("An app's version", version)
        self.steps: dict[str, Step[..., Any]] = {}
        self.steps_by_any_name: dict[str, Step[..., Any]] = {}  # former names too
        self.workflows: dict[str, Workflow[..., Any]] = {}
        self.queues: dict[str, Queue] = {}
        self.schedules: dict[str, Schedule] = {}
        self.retention_policy: Retention | None = None
        self.lifespans: dict[str, Lifespan] = {}
        self.late_declarations: dict[str, Callable[[], None]] = {}  # an integration's, which `check` calls
        self.substitutes: dict[Any, Any] = {}  # resources by type
        self.failure_hooks = FailureHooks(self.workflows, self.version)
        self.middleware = Chain()
        self._names = Names()

    @overload
    def step(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
    @overload
    def step(self, function: Callable[P, R], /) -> Step[P, R]: ...
    @overload
    def step(self, /, **options: Unpack[StepOptions]) -> StepDecorator: ...
    def step(self, function: Callable[..., Any] | None = None, /, **options: Unpack[StepOptions]) -> Any:
        """Declare a step: a `function`, plain or async, whose result is stored so that replay needn't run it again.

        Args:
            name: What its checkpoints are found by. The default is the function's name.
            formerly: Its earlier names, oldest first, whose checkpoints, effects and keys it takes over.
            retry: When a failed attempt is followed by another. By default none is.
            timeout: The longest that one attempt may take.
            process: Run each attempt in another process, which a timeout or a cancellation kills.
            once: Make each call an effect, which is identified by all its arguments and never repeated.
            once_per: The same, but only this parameter, path or tuple of them identifies the effect.
            not_applied: Exception classes which prove that the effect didn't happen.
            undoes: The step whose effect this one reverses, or `()` to say that it reverses none.

        Raises:
            DefinitionError: The name is taken, the function is a generator, or the options don't go together.

        Example:
            ```python
            @app.step(once_per="invoice_id", retry=forkflow.Retry(attempts=5))
            async def charge(invoice_id: str, cents: int) -> str:
                return await provider.charge(cents, key=forkflow.current().idempotency_key)
            ```
        """
        return self._declare_step(function, None, options)

    @overload
    def workflow(self, function: Callable[P, Awaitable[R]], /) -> Workflow[P, R]: ...
    @overload
    def workflow(
        self, /, *, name: str | None = None, queue: str | Queue | None = None, timeout: Duration | None = None
    ) -> WorkflowDecorator: ...
    def workflow(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        queue: str | Queue | None = None,
        timeout: Duration | None = None,
    ) -> Any:
        """Declare a workflow: an async `function` that calls steps, and does no I/O of its own.

        Args:
            name: What it is started and found by. The default is the function's name.
            queue: The default queue of its calls.
            timeout: The default timeout of its calls.

        Raises:
            DefinitionError: The name is taken, or the function isn't async or has an `Inject` parameter.

        Example:
            ```python
            @app.workflow(queue="billing")
            async def bill(invoice_id: str) -> str:
                return await charge(invoice_id, await look_up_amount(invoice_id))
            ```
        """

        def declare(function: Callable[..., Any]) -> Workflow[..., Any]:
            chosen = self._names.for_function("workflow", function, name, self.workflows)
            for injected in Injection(function, f"workflow {chosen!r}").names:
                raise DefinitionError(
                    f"Workflow {chosen!r} can't have the Inject parameter {injected!r}: replay would repeat whatever "
                    "it did with that resource. Give the parameter to a step."
                )
            self.workflows[chosen] = Workflow(function, chosen, self.version, {"queue": queue, "timeout": timeout})
            self.workflows[chosen].middleware = self.middleware
            self.failure_hooks.cover([chosen])
            return self.workflows[chosen]

        return declare if function is None else declare(function)

    @overload
    def transaction(self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
    @overload
    def transaction(self, function: Callable[Concatenate[Any, P], R], /) -> Step[P, R]: ...
    @overload
    def transaction(
        self, /, *, isolation: Isolation = "read_committed", **options: Unpack[TransactionOptions]
    ) -> TransactionDecorator: ...
    def transaction(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        isolation: Isolation = "read_committed",
        **options: Unpack[TransactionOptions],
    ) -> Any:
        """Declare a step whose `function` is given a connection, and whose writes commit with its checkpoint.

        The annotation of its first parameter chooses the kind: SQLAlchemy's `AsyncSession` or `Session`, a psycopg
        connection, Django's `BaseDatabaseWrapper`, or by default an asyncpg connection.

        Args:
            isolation: The transaction's isolation level.
            **options: `name`, `formerly`, `retry`, `timeout`, `once_per` and `undoes`, as for `step`.

        Raises:
            DefinitionError: An `async def` asks for a blocking connection, or a plain `def` doesn't.

        Example:
            ```python
            @app.transaction
            async def mark_paid(connection, invoice_id: str) -> None:
                await connection.execute("UPDATE invoices SET paid = true WHERE id = $1", invoice_id)
            ```
        """
        if isolation not in get_args(Isolation):
            raise DefinitionError(f"There is no isolation {isolation!r}. {suggest(isolation, get_args(Isolation))}")
        return self._declare_step(function, isolation, options)

    def queue(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: RateLike | None = None,
        per_key: int | Limit | None = None,
    ) -> Queue:
        """Declare a queue's limits, which hold across all workers.

        Args:
            name: The queue's name.
            concurrency: How many of its workflows may be RUNNING. A WAITING one takes no room.
            rate: How many may start: a number per second, or a `Rate`. One that wakes isn't counted again.
            per_key: The same for each `key` of its calls: a concurrency, or a `Limit`.

        Raises:
            DefinitionError: The app already has a queue of this name.

        Example:
            ```python
            mail = app.queue("mail", concurrency=10, rate=forkflow.Rate(100, per=60))
            ```
        """
        queue = Queue.of(self._names.take("queue", name, self.queues), concurrency, rate, per_key)
        self.queues[name] = queue
        return queue

    def schedule(
        self,
        cron: str,
        workflow: Workflow[..., Any] | Call[Any],
        *,
        timezone: str | ZoneInfo = "UTC",
        catch_up: CatchUp | bool = "latest",
        name: str | None = None,
    ) -> Schedule:
        """Start a workflow at each tick of a cron expression.

        Args:
            cron: When it ticks.
            workflow: A workflow or a call. A workflow that takes a parameter is given the tick's time.
            timezone: The zone that `cron` is read in.
            catch_up: Which ticks run of those missed by more than a minute: "latest", "all" or "none".
            name: The schedule's name. The default is the workflow's.

        Raises:
            DefinitionError: The name is taken, the call has an id, or the timing is wrong.

        Example:
            ```python
            app.schedule("0 3 * * *", nightly_report, timezone="Europe/Berlin")
            ```
        """
        schedule = Schedule.of(cron, workflow, timezone, catch_up, name)
        self.schedules[self._names.take("schedule", schedule.name, self.schedules)] = schedule
        return schedule

    def retention(self, keep: Duration, *, keep_failures: bool = True) -> None:
        """Have workers delete this app's old workflows.

        Args:
            keep: How long a workflow stays after it has ended.
            keep_failures: Never delete an unrecovered failure.
        """
        self.retention_policy = Retention(seconds("The time to keep workflows", keep), keep_failures)

    def use(self, middleware: Middleware, /) -> None:
        """Have `middleware` wrap each start, each run of a workflow and each attempt of a step.

        The first that is added is outermost. Add it before a worker starts. See `Middleware` for an example.

        Raises:
            DefinitionError: It isn't a `Middleware`, or one of its methods isn't a generator.
        """
        check_middleware(middleware)
        replaced = self._names.replaced_by(middleware)
        self.middleware.replace([*(each for each in self.middleware.members if each is not replaced), middleware])

    def lifespan(self, function: Opener, /) -> Opener:
        """Declare a `function` that yields a resource when a worker starts, and closes it when that stops.

        Steps get the resource through a parameter `Inject[its type]`, and so may later lifespans.

        Raises:
            DefinitionError: It isn't an async generator, or takes a parameter that isn't injected.

        Example:
            ```python
            @app.lifespan
            async def http() -> AsyncIterator[httpx.AsyncClient]:
                async with httpx.AsyncClient() as client:
                    yield client
            ```
        """
        name = self._names.for_function("lifespan", function, None, self.lifespans)
        self.lifespans[name] = Lifespan(function, name)
        return function

    @overload
    def on_failure(self, function: Hook, /) -> Hook: ...
    @overload
    def on_failure(self, /, **options: Unpack[HookOptions]) -> Callable[[Hook], Hook]: ...
    def on_failure(self, function: Any = None, /, **options: Unpack[HookOptions]) -> Any:
        """Declare an async `function` that is given the `WorkflowInfo` of each workflow that ends as ERROR.

        It runs as a step, in a workflow of its own that starts in the commit of the failure. So it survives a crash,
        may do I/O, may have `Inject` parameters, and never counts as compensation.

        Args:
            name: What its runs find it by. The default is the function's name.
            formerly: Its earlier names, oldest first, whose unfinished runs it takes over.
            retry: By default it gets ten attempts, over eight minutes.
            timeout: The longest that one attempt may take.
            once: Never repeat it, as for a step. It may then call `once` steps.

        Raises:
            DefinitionError: The name is taken, or the function isn't a plain `async def`.
        """

        def declare(function: Hook) -> Hook:
            name = self._names.for_function("hook", function, options.get("name"), self.failure_hooks.by_name)
            hook = self.failure_hooks.by_name[name] = FailureHook(function, name, options)
            self.steps[hook.step.name] = hook.step
            self.steps_by_any_name.update(dict.fromkeys(hook.step.names, hook.step))
            self.failure_hooks.cover(list(self.workflows))
            return function

        return declare if function is None else declare(function)

    @contextmanager
    def substitute(self, type: Any, resource: R, /) -> Iterator[R]:
        """In this `with` block, `Inject[type]` gives `resource`, on workers and in steps that a test calls directly.

        A worker that starts in the block doesn't open a lifespan that is annotated to yield that type.
        """
        earlier = {type: self.substitutes[type]} if type in self.substitutes else {}
        self.substitutes[type] = resource
        try:
            yield resource
        finally:
            del self.substitutes[type]
            self.substitutes.update(earlier)

    def _declare_step(self, function: Callable[..., Any] | None, isolation: str | None, options: Any) -> Any:
        def declare(function: Callable[..., Any]) -> Step[..., Any]:
            name = self._names.for_function("step", function, options.get("name"), self.steps)
            step: Step[..., Any] = Step(function, isolation, **options | {"name": name})
            step.substitutes, replaced = self.substitutes, self.steps.get(name)
            for each in step.names:
                if self.steps_by_any_name.get(each, replaced) is not replaced:
                    raise DefinitionError(f"Two steps of this app have {each!r} as a name or a former name.")
            for each in replaced.names if replaced else ():
                self.steps_by_any_name.pop(each, None)
            self.steps_by_any_name.update(dict.fromkeys(step.names, step))
            self.steps[step.name] = step
            return step

        return declare if function is None else declare(function)

    def check(self) -> None:
        """Check the app, as a worker does at start-up.

        Raises:
            DefinitionError: No stored value could be rebuilt from an annotation, or encryption lacks a key.
        """
        for declare in self.late_declarations.values():
            declare()
        has_keys = keys() is not None
        if encrypts_all() and not has_keys:
            raise DefinitionError(f"FORKFLOW_ENCRYPT is 'all', and {SET_A_KEY}.")
        for step in self.steps.values():
            step.results.check_key()
        for workflow in self.workflows.values():
            _ = workflow.inputs
            workflow.results.check_key()
