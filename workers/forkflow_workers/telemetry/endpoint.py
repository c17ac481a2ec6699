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
def serve_endpoint(host: str, port: int, registry: CollectorRegistry, is_healthy: Callable[[], bool]) -> Iterator[int]:
    """Yields the port, which the system chooses for 0."""
    metrics = make_wsgi_app(registry)

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return list(metrics(environ, start_response))
        health = "200 OK" if is_healthy() else "503 Service Unavailable"
        status = health if environ["PATH_INFO"] == "/health" else "404 Not Found"
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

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
