"""Whether an attempt of a `once` step that raised an error may have taken effect.

A wrong "no" charges a customer twice, and a wrong "yes" only asks someone to look. So one doubtful error anywhere
among the causes decides, and so does an error that can't be examined.
"""

from collections.abc import Iterator

from forkflow.errors import ForkflowError, NotApplied, OutcomeUnknown, StepTimeout
from forkflow.model.library_errors import (
    CONNECTING,
    JUDGES,
    LOST_REPLIES,
    LOW_LEVEL,
    SENT_BEFORE,
    SLIPS,
    UNSENT,
    Evidence,
    doubt_if,
    is_http_refusal,
    reports_server_failure,
)
from forkflow.model.tracebacks import (
    calls_in,
    is_accident,
    lost_its_context,
    package_of,
    reached_application,
    urllib3_attempts,
)


def leaves_doubt(
    error: BaseException, not_applied: tuple[type[BaseException], ...] = (), outer: BaseException | None = None
) -> bool:
    """Whether an attempt that raised `error` may have taken effect.

    A class in `not_applied`, like `NotApplied`, overrules whatever caused it. `outer` is the exception that the
    workflow was handling when it called the step, at which the walk of `__context__` stops.

    Pass the error as it was caught. Tracebacks are part of the evidence, and a stored copy has none.
    """
    try:
        return _finds_doubt(error, (NotApplied, *not_applied), outer)
    except Exception:  # such as a library's error without the fields that we know
        return True


def _finds_doubt(first: BaseException, not_applied: tuple[type, ...], outer: BaseException | None) -> bool:
    pending = [(first, False)]
    seen: dict[tuple[int, bool], BaseException] = {}  # holds each error, so that its id isn't used again
    while pending:
        error, explains_unsent = pending.pop()
        if (id(error), explains_unsent) in seen or _is_declared(error, not_applied):
            continue
        seen[id(error), explains_unsent] = error
        # The TimeoutError under a connect timeout never left the library. One that the application caught belongs
        # to an earlier request.
        explains_unsent = explains_unsent and not reached_application(error)
        is_excused = explains_unsent and package_of(type(error).__module__) in LOW_LEVEL
        evidence = Evidence.UNSENT if is_excused else _judge(error)
        if evidence is Evidence.DOUBT or lost_its_context(error, outer):
            return True
        explains_unsent = explains_unsent or evidence is Evidence.UNSENT
        pending += [(cause, explains_unsent) for cause in _causes(error)]
        if (context := error.__context__) is not None and context is not outer:
            pending.append((context, explains_unsent and context.__traceback__ is not None))
    return False


def _is_declared(error: BaseException, not_applied: tuple[type, ...]) -> bool:
    # A broad class, such as OSError or Exception, wasn't meant to cover these.
    for special in (OutcomeUnknown, StepTimeout, BaseExceptionGroup):
        if isinstance(error, special):
            return any(isinstance(error, each) and issubclass(each, special) for each in not_applied)
    return isinstance(error, not_applied)


def _causes(error: BaseException) -> Iterator[BaseException]:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    earlier = [attempt.error for attempt in urllib3_attempts(error)]
    # The fields include urllib's `reason` and SQLAlchemy's `orig`.
    for each in (error.__cause__, *members, *error.args, *vars(error).values(), *earlier):
        if isinstance(each, BaseException):
            yield each


def _judge(error: BaseException) -> Evidence:
    if isinstance(error, BaseExceptionGroup):
        return Evidence.NEUTRAL
    if isinstance(error, OutcomeUnknown | StepTimeout) or not isinstance(error, Exception):
        return Evidence.DOUBT
    if type(error) is ForkflowError:  # a slip, such as `forkflow.sleep` in a step. Its subclasses may be refusals.
        return Evidence.DOUBT
    if any(attempt.status and not is_http_refusal(attempt.status) for attempt in urllib3_attempts(error)):
        return Evidence.DOUBT
    for function, frame in calls_in(error):  # outermost first: retries inside a connect are harmless
        if function in CONNECTING:
            return Evidence.UNSENT
        if function in SENT_BEFORE and SENT_BEFORE[function](frame.f_locals):
            return Evidence.DOUBT
    for base in type(error).__mro__:
        name = f"{package_of(base.__module__)}.{base.__name__}"
        if name in JUDGES:
            return JUDGES[name](error)
        if name in UNSENT:
            return Evidence.UNSENT
        if name in LOST_REPLIES or name in SLIPS:
            return Evidence.DOUBT
    return doubt_if(is_accident(error) or reports_server_failure(error))
