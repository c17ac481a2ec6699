"""Whether an attempt of a `once` step that raised an error may have taken effect.

A wrong "no" charges a customer twice, and a wrong "yes" only asks someone to look. So one doubtful error anywhere
among the causes decides, and so does an error that can't be examined.

No library is imported. A class is known by its top-level package and its name, as in "httpx.ReadTimeout".
"""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import Any

from forkflow.errors import ForkflowError, NotApplied, OutcomeUnknown, StepTimeout


class _Verdict(Enum):
    DOUBT = auto()
    UNSENT = auto()  # the request never left, so a timeout inside the library was one of connecting
    NEUTRAL = auto()  # a refusal, or a wrapper: only its causes can leave doubt


def _names(**by_package: str) -> frozenset[str]:
    return frozenset(f"{package}.{name}" for package, names in by_package.items() for name in names.split())


# Of a class and its bases, the nearest that is in one of these three tables or in _JUDGES decides.
_UNSENT = _names(
    builtins="ConnectionRefusedError",
    socket="gaierror herror",
    ssl="SSLCertVerificationError",
    http="InvalidURL",
    httpx="ConnectError ConnectTimeout PoolTimeout ProxyError UnsupportedProtocol",
    httpcore="ConnectError ConnectTimeout PoolTimeout ProxyError UnsupportedProtocol",
    requests="ConnectTimeout",
    urllib3="ConnectTimeoutError NewConnectionError EmptyPoolError",
    aiohttp="ClientConnectorError ConnectionTimeoutError ServerFingerprintMismatch",
    botocore="ConnectTimeoutError EndpointConnectionError",
    psycopg="ConnectionTimeout",
    psycopg_pool="PoolTimeout PoolClosed TooManyRequests",
    psycopg2="PoolError",
    sqlalchemy="TimeoutError",  # only its pool raises this
    redis="MaxConnectionsError",
)
_LOST_REPLIES = _names(
    builtins="TimeoutError ConnectionResetError ConnectionAbortedError BrokenPipeError EOFError",
    concurrent="CancelledError BrokenExecutor",
    multiprocessing="TimeoutError",
    subprocess="TimeoutExpired",
    ssl="SSLError",
    http="HTTPException",
    urllib="ContentTooShortError",
    smtplib="SMTPServerDisconnected SMTPResponseException",
    anyio="BrokenResourceError EndOfStream IncompleteRead",
    httpx="RequestError StreamError",
    httpcore="TimeoutException NetworkError ProtocolError",
    requests="Timeout ChunkedEncodingError ContentDecodingError RetryError TooManyRedirects",
    urllib3="TimeoutError ProtocolError DecodeError InvalidHeader ResponseError",
    aiohttp="ClientConnectionError ClientPayloadError HttpProcessingError RedirectClientError TooManyRedirects",
    botocore="HTTPClientError IncompleteReadError ChecksumError FlexibleChecksumError",
    grpc="FutureTimeoutError FutureCancelledError",
    asyncpg="InterfaceError InternalClientError",
    sqlalchemy="PendingRollbackError",
    redis="ConnectionError TimeoutError InvalidResponse",
    forkflow="OutcomeUnknown DatabaseUnavailable",
)
_SLIPS = _names(
    builtins="KeyError IndexError TypeError AttributeError NameError AssertionError ArithmeticError ImportError"
    " RecursionError MemoryError UnicodeError SyntaxError",  # ElementTree and lxml raise a kind of SyntaxError
    asyncio="LimitOverrunError",
    json="JSONDecodeError",  # also the base of orjson's
    xml="ExpatError SAXException",
    gzip="BadGzipFile",
    zlib="error",
    pydantic="ValidationError",
    pydantic_core="ValidationError",
    requests="JSONDecodeError",
    aiohttp="ContentTypeError",
    botocore="ResponseParserError",
    forkflow="UnstorableValue UnloadableValue DefinitionError LimitExceeded MissingKey",
)

# Functions that only open a connection. Many libraries raise the same class there as for a lost reply.
_CONNECTING = {
    "socket.create_connection",
    "http.client.connect",
    "smtplib.connect",
    "asyncio.base_events.create_connection",
    "asyncio.streams.open_connection",
    "urllib3.connection.connect",
    "asyncpg.connection.connect",
    "asyncpg.pool._acquire",
    "psycopg.connection.connect",
    "psycopg.connection_async.connect",
    "psycopg2.connect",
    "pymysql.connections.connect",
    "redis.connection.connect",
    "redis.connection.connect_check_health",
    "redis.asyncio.connection.connect",
    "redis.asyncio.connection.connect_check_health",
}

# Functions that retry or follow redirects, and raise only the last error. Their local variables are the only record
# of an earlier request.
_SENT_BEFORE: dict[str, Callable[[Mapping[str, Any]], object]] = {
    "urllib.request.http_error_302": lambda local: True,
    "requests.sessions.resolve_redirects": lambda local: True,
    "httpx._client._send_handling_redirects": lambda local: local["history"],
    "aiohttp.client._request": lambda local: local.get("history") or _aiohttp_retried(local),
    "botocore.endpoint._send_request": lambda local: local["attempts"] > 1,
    "redis.retry.call_with_retry": lambda local: local["failures"],
    "redis.asyncio.retry.call_with_retry": lambda local: local["failures"],
}

_LOW_LEVEL = sys.stdlib_module_names | {"anyio"}
_LIBRARIES = _LOW_LEVEL | {"aiohappyeyeballs", "uvloop"} | {name.partition(".")[0] for name in _UNSENT | _CONNECTING}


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
        explains_unsent = explains_unsent and not _reached_application(error)
        is_excused = explains_unsent and _package(type(error).__module__) in _LOW_LEVEL
        verdict = _Verdict.UNSENT if is_excused else _judge(error)
        if verdict is _Verdict.DOUBT or _lost_its_context(error, outer):
            return True
        explains_unsent = explains_unsent or verdict is _Verdict.UNSENT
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
    earlier = [attempt.error for attempt in _urllib3_attempts(error)]
    # The fields include urllib's `reason` and SQLAlchemy's `orig`.
    for each in (error.__cause__, *members, *error.args, *vars(error).values(), *earlier):
        if isinstance(each, BaseException):
            yield each


def _judge(error: BaseException) -> _Verdict:
    if isinstance(error, BaseExceptionGroup):
        return _Verdict.NEUTRAL
    if isinstance(error, OutcomeUnknown | StepTimeout) or not isinstance(error, Exception):
        return _Verdict.DOUBT
    if type(error) is ForkflowError:  # a slip, such as `forkflow.sleep` in a step. Its subclasses may be refusals.
        return _Verdict.DOUBT
    if any(attempt.status and not _is_http_refusal(attempt.status) for attempt in _urllib3_attempts(error)):
        return _Verdict.DOUBT
    for function, frame in _calls(error):  # outermost first: retries inside a connect are harmless
        if function in _CONNECTING:
            return _Verdict.UNSENT
        if function in _SENT_BEFORE and _SENT_BEFORE[function](frame.f_locals):
            return _Verdict.DOUBT
    for base in type(error).__mro__:
        name = f"{_package(base.__module__)}.{base.__name__}"
        if name in _JUDGES:
            return _JUDGES[name](error)
        if name in _UNSENT:
            return _Verdict.UNSENT
        if name in _LOST_REPLIES or name in _SLIPS:
            return _Verdict.DOUBT
    return _doubt_if(_is_accident(error))


def _doubt_if(condition: object) -> _Verdict:
    return _Verdict.DOUBT if condition else _Verdict.NEUTRAL


# What tracebacks say


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _calls(error: BaseException) -> Iterator[tuple[str, FrameType]]:
    for frame, _ in walk_tb(error.__traceback__):
        yield f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}", frame


def _owner(trace: TracebackType) -> str:
    return _package(trace.tb_frame.f_globals.get("__name__"))


def _is_raise_statement(trace: TracebackType) -> bool:
    return trace.tb_frame.f_code.co_code.startswith(bytes([dis.opmap["RAISE_VARARGS"]]), trace.tb_lasti)


def _reached_application(error: BaseException) -> bool:
    """A traceback starts at the frame that caught the error."""
    trace = error.__traceback__
    return trace is not None and _owner(trace) not in _LIBRARIES


def _is_accident(error: BaseException) -> bool:
    """Tells the ValueError of `int(reply)` or `UUID(reply)` from that of `raise ValueError("declined")`."""
    trace = error.__traceback__
    if trace is None or _package(type(error).__module__) not in sys.stdlib_module_names:
        return False
    while trace.tb_next is not None:
        trace = trace.tb_next
    if not _is_raise_statement(trace):
        return True
    # A mock's side effect stands for the application's own `raise`.
    return isinstance(error, ValueError) and _owner(trace) in sys.stdlib_module_names and _owner(trace) != "unittest"


def _lost_its_context(error: BaseException, outer: BaseException | None) -> bool:
    """Whether the error came from an `await` in an `except` block, and no longer says what that block was handling.

    asyncio throws a failed future's error into the innermost coroutine, and Python then doesn't always link it to
    what the outer ones are handling. So a refused second try can hide the timeout of the first.
    """
    trace = error.__traceback__
    while trace is not None:
        frame = trace.tb_frame
        can_await = frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
        is_suspect = can_await and _owner(trace) not in _LIBRARIES and not _is_raise_statement(trace)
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


def _urllib3_attempts(error: BaseException) -> Iterator[Any]:
    """The earlier attempts that urllib3 made, each with its `error` or `status`."""
    for function, frame in _calls(error):
        if function == "urllib3.connectionpool.urlopen":
            yield from getattr(frame.f_locals["retries"], "history", ())
    if _package(type(error).__module__) == "requests":
        raw = getattr(getattr(error, "response", None), "raw", None)
        yield from getattr(getattr(raw, "retries", None), "history", ())


def _aiohttp_retried(local: Mapping[str, Any]) -> bool:
    """After a lost connection, aiohttp sends a request with one of these methods once more."""
    return local.get("retry_persistent_connection") is False and local["method"] in ("GET", "PUT", "DELETE")


# Errors that carry the other side's answer


def _is_http_refusal(status: int) -> bool:
    # A server can fail halfway, and gateways report their timeouts as 502, 503 or 504. A redirect may follow a success.
    return 400 <= status < 500 and status not in (408, 499)


def _judge_response(error: Any) -> _Verdict:
    return _doubt_if(error.response.history or not _is_http_refusal(error.response.status_code))


def _judge_botocore(error: Any) -> _Verdict:
    metadata = error.response["ResponseMetadata"]
    return _doubt_if(metadata.get("RetryAttempts") or not _is_http_refusal(metadata["HTTPStatusCode"]))


def _judge_grpc(error: Any) -> _Verdict:
    code, details = error.code().name, error.details() or ""
    if code == "UNAVAILABLE":  # only the text tells a failed connect from a lost connection
        unsent = ("failed to connect to all addresses", "DNS resolution failed", "errors resolving")
        return _Verdict.UNSENT if details.startswith(unsent) else _Verdict.DOUBT
    if code == "RESOURCE_EXHAUSTED":  # a quota, or a reply that was too large to receive
        return _doubt_if("larger than max" in details)
    return _doubt_if(code in ("DEADLINE_EXCEEDED", "CANCELLED", "UNKNOWN", "INTERNAL", "DATA_LOSS"))


def _judge_sqlstate(state: str | None) -> _Verdict:
    # None is the driver's own error. The rest: connection, shutdown or timeout, system, internal, completion unknown.
    return _doubt_if(not state or state.startswith(("08", "57", "25P03", "25P04", "58", "XX", "40003")))


def _judge_mysql(error: Any) -> _Verdict:
    code = error.args[0]
    is_from_server = isinstance(code, int) and code >= 1000 and not 2000 <= code < 3000
    # Shutdown, network errors, and queries or connections that were killed or timed out.
    return _doubt_if(not is_from_server or code in (1053, 1158, 1159, 1160, 1161, 1180, 1317, 1927, 1969, 3024, 4031))


_JUDGES: dict[str, Callable[[Any], _Verdict]] = {
    "urllib.HTTPError": lambda error: _doubt_if(not _is_http_refusal(error.code)),
    "httpx.HTTPStatusError": _judge_response,
    "requests.HTTPError": _judge_response,
    "aiohttp.ClientResponseError": lambda error: _doubt_if(error.history or not _is_http_refusal(error.status)),
    "botocore.ClientError": _judge_botocore,
    "grpc.RpcError": _judge_grpc,
    "smtplib.SMTPDataError": lambda error: _doubt_if(not 400 <= error.smtp_code < 600),
    "smtplib.SMTPSenderRefused": lambda error: _Verdict.NEUTRAL,
    "smtplib.SMTPHeloError": lambda error: _Verdict.NEUTRAL,
    "smtplib.SMTPAuthenticationError": lambda error: _Verdict.NEUTRAL,
    "smtplib.SMTPConnectError": lambda error: _Verdict.UNSENT,
    # A signal, or what `timeout` and shells exit with after one.
    "subprocess.CalledProcessError": lambda error: _doubt_if(
        error.returncode == 124 or not 0 < error.returncode <= 128
    ),
    "asyncpg.PostgresError": lambda error: _judge_sqlstate(error.sqlstate),
    "psycopg.Error": lambda error: _judge_sqlstate(error.sqlstate),
    "psycopg2.Error": lambda error: _judge_sqlstate(error.pgcode),
    "pymysql.MySQLError": _judge_mysql,
    "sqlite3.DatabaseError": lambda error: _Verdict.NEUTRAL,  # raised in C, but no accident
    "sqlalchemy.DBAPIError": lambda error: _doubt_if(error.connection_invalidated),
}
