"""A loopback proxy that delays replies. Given the server's port and a delay in seconds, it prints its own port."""

import asyncio
import selectors
import sys
from collections.abc import Callable
from contextlib import suppress

HOST = "127.0.0.1"


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    def later(action: Callable[..., None], *arguments: bytes) -> None:
        if delay:
            asyncio.get_running_loop().call_later(delay, action, *arguments)
        else:
            action(*arguments)

    with suppress(ConnectionError):
        while data := await reader.read(2**20):
            later(writer.write, data)
    later(writer.close)


async def serve(server_port: int, delay: float) -> None:
    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(HOST, server_port, limit=2**20)
        await asyncio.gather(relay(from_client, to_server, 0), relay(from_server, to_client, delay))

    server = await asyncio.start_server(connect, HOST, 0, limit=2**20)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    # Of the selectors, only this one has timeouts finer than a millisecond.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
        runner.run(serve(int(sys.argv[1]), float(sys.argv[2])))
