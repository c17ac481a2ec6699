"""What an error's traceback says about where it came from, and what went before it. doubt.py weighs that."""

import dis
import inspect
import sys
from collections.abc import Iterator
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import Any

from forkflow.model.library_errors import LIBRARIES


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def calls_in(error: BaseException) -> Iterator[tuple[str, FrameType]]:
    for frame, _ in walk_tb(error.__traceback__):
        yield f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}", frame


def _owner(trace: TracebackType) -> str:
    return package_of(trace.tb_frame.f_globals.get("__name__"))


def _is_raise_statement(trace: TracebackType) -> bool:
    return trace.tb_frame.f_code.co_code.startswith(bytes([dis.opmap["RAISE_VARARGS"]]), trace.tb_lasti)


def reached_application(error: BaseException) -> bool:
    """A traceback starts at the frame that caught the error."""
    trace = error.__traceback__
    return trace is not None and _owner(trace) not in LIBRARIES


def is_accident(error: BaseException) -> bool:
    """Tells the ValueError of `int(reply)` or `UUID(reply)` from that of `raise ValueError("declined")`."""
    trace = error.__traceback__
    if trace is None or package_of(type(error).__module__) not in sys.stdlib_module_names:
        return False
    while trace.tb_next is not None:
        trace = trace.tb_next
    if not _is_raise_statement(trace):
        return True
    # A mock's side effect stands for the application's own `raise`.
    return isinstance(error, ValueError) and _owner(trace) in sys.stdlib_module_names and _owner(trace) != "unittest"


def lost_its_context(error: BaseException, outer: BaseException | None) -> bool:
    """Whether the error came from an `await` in an `except` block, and no longer says what that block was handling.

    asyncio throws a failed future's error into the innermost coroutine, and Python then doesn't always link it to
    what the outer ones are handling. So a refused second try can hide the timeout of the first.
    """
    trace = error.__traceback__
    while trace is not None:
        frame = trace.tb_frame
        can_await = frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
        is_suspect = can_await and _owner(trace) not in LIBRARIES and not _is_raise_statement(trace)
        if is_suspect and _is_in_handler(trace) and not any(_has_caught(frame, e) for e in (error.__context__, outer)):
            return True
        trace = trace.tb_next
    return False


def _has_caught(frame: FrameType, error: BaseException | None) -> bool:
    """Whether the frame caught this error, or one in its chain of contexts."""
    seen = set()
    while error is not None and id(error) not in seen:
        if error.__traceback__ is not None and error.__traceback__.tb_frame is frame:
            return True
        seen.add(id(error))
        error = error.__context__
    return False


def _is_in_handler(trace: TracebackType) -> bool:
    """Follows the exception table outwards. A handler starts with PUSH_EXC_INFO, and its clean-up with COPY."""
    code, offset, depth = trace.tb_frame.f_code, trace.tb_lasti, 0
    entries = vars(dis.Bytecode(code))["exception_entries"]
    for _ in entries:
        entry = next((each for each in entries if each.start <= offset < each.end), None)
        if entry is None:
            break
        offset = entry.target
        depth += {"PUSH_EXC_INFO": 1, "COPY": -1}.get(dis.opname[code.co_code[offset]], 0)
        if depth < 0:  # the clean-up of a handler that had already started
            return True
    return False


def urllib3_attempts(error: BaseException) -> Iterator[Any]:
    """The earlier attempts that urllib3 made, each with its `error` or `status`."""
    for function, frame in calls_in(error):
        if function == "urllib3.connectionpool.urlopen":
            yield from getattr(frame.f_locals["retries"], "history", ())
    if package_of(type(error).__module__) == "requests":
        raw = getattr(getattr(error, "response", None), "raw", None)
        yield from getattr(getattr(raw, "retries", None), "history", ())
