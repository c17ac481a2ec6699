"""Serves /metrics and /health from a thread, so that they answer even while a step blocks the event loop."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from forkflow.errors import InvalidArgument


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serve_endpoint(
    host: str, port: int, registry: CollectorRegistry, problems: Callable[[], list[str]]
) -> Iterator[int]:
    """Yields the port, which the system chooses for 0."""
    metrics = make_wsgi_app(registry)

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return list(metrics(environ, start_response))
        status, causes = "404 Not Found", []
        if environ["PATH_INFO"] == "/health":
            status = "503 Service Unavailable" if (causes := problems()) else "200 OK"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8"), ("X-Content-Type-Options", "nosniff")])
        return [f"{line}\n".encode(errors="replace") for line in (status, *causes)]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = make_server(host, port, app, Server, _QuietHandler)
    except (OSError, OverflowError) as error:
        raise InvalidArgument(f"Can't serve metrics on {host}:{port}: {error}. Choose another port or host.") from None
    with server:
        Thread(target=server.serve_forever, args=(0.05,), name="forkflow metrics", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
