"""What each library's errors say about whether a request took effect. doubt.py weighs them.

No library is imported. A class is known by its top-level package and its name, as in "httpx.ReadTimeout".
"""

import sys
from collections.abc import Callable, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any


class Evidence(Enum):
    DOUBT = auto()
    UNSENT = auto()  # the request never left, so a timeout inside the library was one of connecting
    NEUTRAL = auto()  # a refusal, or a wrapper: only its causes can leave doubt


def _names(**by_package: str) -> frozenset[str]:
    return frozenset(f"{package}.{name}" for package, names in by_package.items() for name in names.split())


# Of a class and its bases, the nearest that is in one of these three tables or in JUDGES decides.
UNSENT = _names(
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
LOST_REPLIES = _names(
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
    # Its connect errors aren't in UNSENT: the SDKs that are built on it retry by default, and keep only the last error.
    httpx2="ReadTimeout WriteTimeout ReadError WriteError CloseError ProtocolError DecodingError TooManyRedirects"
    " StreamError",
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
SLIPS = _names(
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
CONNECTING = {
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
SENT_BEFORE: dict[str, Callable[[Mapping[str, Any]], object]] = {
    "urllib.request.http_error_302": lambda local: True,
    "requests.sessions.resolve_redirects": lambda local: True,
    "httpx._client._send_handling_redirects": lambda local: local["history"],
    "httpx2._client._send_handling_redirects": lambda local: local["history"],
    "aiohttp.client._request": lambda local: local.get("history") or _aiohttp_retried(local),
    "botocore.endpoint._send_request": lambda local: local["attempts"] > 1,
    "stripe._http_client._request_with_retries_internal": lambda local: local["num_retries"],
    "stripe._http_client._request_with_retries_internal_async": lambda local: local["num_retries"],
    "redis.retry.call_with_retry": lambda local: local["failures"],
    "redis.asyncio.retry.call_with_retry": lambda local: local["failures"],
}

LOW_LEVEL = sys.stdlib_module_names | {"anyio"}
LIBRARIES = LOW_LEVEL | {"aiohappyeyeballs", "uvloop"} | {name.partition(".")[0] for name in UNSENT | CONNECTING}


def doubt_if(condition: object) -> Evidence:
    return Evidence.DOUBT if condition else Evidence.NEUTRAL


def _aiohttp_retried(local: Mapping[str, Any]) -> bool:
    """After a lost connection, aiohttp sends a request with one of these methods once more."""
    return local.get("retry_persistent_connection") is False and local["method"] in ("GET", "PUT", "DELETE")


# Errors that carry the other side's answer


def is_http_refusal(status: int) -> bool:
    # A server can fail halfway, and gateways report their timeouts as 502, 503 or 504. A redirect may follow a success.
    return 400 <= status < 500 and status not in (408, 499)


def reports_server_failure(error: BaseException) -> bool:
    """For a library that no table here names, such as a payment provider's SDK, which reads the reply itself."""
    file = getattr(sys.modules.get(type(error).__module__), "__file__", None) or ""
    if {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts):
        return False  # the application's own error, raised on purpose
    holders = error, getattr(error, "response", None)
    statuses = (getattr(each, name, None) for each in holders for name in ("status_code", "http_status", "status"))
    answers = [each for each in statuses if isinstance(each, int) and 300 <= each < 600]
    return _was_retried(error) or not all(map(is_http_refusal, answers))


def _was_retried(error: BaseException) -> bool:
    """SDKs that Stainless generates, such as OpenAI's, retry by default. The last try says nothing of the first."""
    headers = getattr(getattr(error, "request", None), "headers", None)
    return isinstance(headers, Mapping) and headers.get("x-stainless-retry-count", "0") != "0"


def _judge_stripe(error: Any) -> Evidence:
    # Its SDK sends a request again under the same key, and gets 409 while Stripe is still at work on the first.
    status = error.http_status
    return doubt_if(status is not None and (status == 409 or not is_http_refusal(status)))


def _judge_response(error: Any) -> Evidence:
    return doubt_if(error.response.history or not is_http_refusal(error.response.status_code))


def _judge_botocore(error: Any) -> Evidence:
    metadata = error.response["ResponseMetadata"]
    return doubt_if(metadata.get("RetryAttempts") or not is_http_refusal(metadata["HTTPStatusCode"]))


def _judge_grpc(error: Any) -> Evidence:
    code, details = error.code().name, error.details() or ""
    if code == "UNAVAILABLE":  # only the text tells a failed connect from a lost connection
        unsent = ("failed to connect to all addresses", "DNS resolution failed", "errors resolving")
        return Evidence.UNSENT if details.startswith(unsent) else Evidence.DOUBT
    if code == "RESOURCE_EXHAUSTED":  # a quota, or a reply that was too large to receive
        return doubt_if("larger than max" in details)
    return doubt_if(code in ("DEADLINE_EXCEEDED", "CANCELLED", "UNKNOWN", "INTERNAL", "DATA_LOSS"))


def _judge_sqlstate(state: str | None) -> Evidence:
    # None is the driver's own error. The rest: connection, shutdown or timeout, system, internal, completion unknown.
    return doubt_if(not state or state.startswith(("08", "57", "25P03", "25P04", "58", "XX", "40003")))


def _judge_mysql(error: Any) -> Evidence:
    code = error.args[0]
    is_from_server = isinstance(code, int) and code >= 1000 and not 2000 <= code < 3000
    # Shutdown, network errors, and queries or connections that were killed or timed out.
    return doubt_if(not is_from_server or code in (1053, 1158, 1159, 1160, 1161, 1180, 1317, 1927, 1969, 3024, 4031))


JUDGES: dict[str, Callable[[Any], Evidence]] = {
    "urllib.HTTPError": lambda error: doubt_if(not is_http_refusal(error.code)),
    "httpx.HTTPStatusError": _judge_response,
    "httpx2.HTTPStatusError": _judge_response,
    "requests.HTTPError": _judge_response,
    "stripe.StripeError": _judge_stripe,
    "aiohttp.ClientResponseError": lambda error: doubt_if(error.history or not is_http_refusal(error.status)),
    "botocore.ClientError": _judge_botocore,
    "grpc.RpcError": _judge_grpc,
    "smtplib.SMTPDataError": lambda error: doubt_if(not 400 <= error.smtp_code < 600),
    "smtplib.SMTPSenderRefused": lambda error: Evidence.NEUTRAL,
    "smtplib.SMTPHeloError": lambda error: Evidence.NEUTRAL,
    "smtplib.SMTPAuthenticationError": lambda error: Evidence.NEUTRAL,
    "smtplib.SMTPConnectError": lambda error: Evidence.UNSENT,
    # A signal, or what `timeout` and shells exit with after one.
    "subprocess.CalledProcessError": lambda error: doubt_if(error.returncode == 124 or not 0 < error.returncode <= 128),
    "asyncpg.PostgresError": lambda error: _judge_sqlstate(error.sqlstate),
    "psycopg.Error": lambda error: _judge_sqlstate(error.sqlstate),
    "psycopg2.Error": lambda error: _judge_sqlstate(error.pgcode),
    "pymysql.MySQLError": _judge_mysql,
    "sqlite3.DatabaseError": lambda error: Evidence.NEUTRAL,  # raised in C, but no accident
    "sqlalchemy.DBAPIError": lambda error: doubt_if(error.connection_invalidated),
}
