"""Serves the dashboard by itself, as `forkflow dashboard` does."""

import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import quote

import uvicorn

import forkflow
from forkflow_console.dashboard import Dashboard
from forkflow_console.dashboard.access import LOOPBACK, TokenGate
from forkflow_console.dashboard.private_path import with_private_paths

TOKEN_VARIABLE = "FORKFLOW_DASHBOARD_TOKEN"


async def serve(
    client: forkflow.Client, host: str, port: int, other_hosts: Iterable[str], *, read_only: bool, open_browser: bool
) -> None:
    """Runs until SIGTERM or Ctrl-C."""
    token = os.environ.get(TOKEN_VARIABLE, secrets.token_urlsafe())
    with _listen(host, port) as listener:
        # asyncio sets this only on sockets of its own making. Without it, a page's body waits on its headers' ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, port = listener.getsockname()[:2]
        address = ip_address(bound)
        name = socket.gethostname() if address.is_unspecified else host
        dashboard = Dashboard(client, token=token, allowed_hosts=[*LOOPBACK, name, *other_hosts], read_only=read_only)
        link = f"http://{f'[{name}]' if ':' in name else name}:{port}/?token="
        if not address.is_loopback:
            print("Other machines can reach this over plain HTTP. Put a proxy with TLS in front.", file=sys.stderr)
        print(f"The {'read-only ' * read_only}dashboard is at {link}{quote(token, safe='')}", flush=True)
        if open_browser and isinstance(dashboard.gate, TokenGate):
            # Some browsers don't return until they are closed.
            threading.Thread(target=webbrowser.open, args=[link + dashboard.gate.new_ticket()], daemon=True).start()
        app = with_private_paths(dashboard)
        # An access log would record the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=5
        )
        await uvicorn.Server(config).serve([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host:
        raise forkflow.InvalidArgument("--host can't be empty. Leave it out to listen on this machine only.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise forkflow.ForkflowError(
            f"Can't listen on {host!r}, port {port}: {error}. Choose another --host or --port; 0 takes a free port."
        ) from None
