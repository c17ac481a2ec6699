"""A loopback proxy in front of the test's own database, for delaying, cutting and swallowing traffic."""

import asyncio
from contextlib import asynccontextmanager, suppress
from time import monotonic
from urllib.parse import parse_qs, urlsplit

_READY_FOR_QUERY = b"Z\0\0\0\5"


class Proxy:
    """Adds `delay` seconds in each direction. While `swallowing`, it drops traffic and closes nothing."""

    def __init__(self, target, delay=0.0):
        self._target = urlsplit(target)
        self._writers = set()
        self._silenced = set()  # TCP leaves no gaps, so a connection that lost bytes never carries more
        self.delay = delay
        self.swallowing = False
        self.replies_lost = 0
        self._lose_reply_to = self._lose_reply_with = None

    def lose_reply_to(self, request, after=b""):
        """Once `after` has been sent, let the next `request` through and cut the connection in place of its reply."""
        self._lose_reply_to = (request, after)

    def lose_reply_with(self, text):
        """Cut a connection in place of the next reply that holds `text`."""
        self._lose_reply_with = text

    def cut_all(self):
        _close(self._writers)

    def cut_silenced(self):
        """End the connections whose traffic was swallowed, as TCP does in the end."""
        _close(self._silenced)

    async def serve(self, client_reader, client_writer):
        try:
            server_reader, server_writer = await self._connect()
        except OSError:  # the database is down
            return
        ends = {client_writer, server_writer}
        armed, doomed = False, None  # `doomed` has what was asked for, until this connection has lost its reply

        def passes_request(data):
            nonlocal armed, doomed
            if self._lose_reply_to:
                request, after = self._lose_reply_to
                armed = armed or after in data
                if armed and request in data:
                    doomed, self._lose_reply_to = (self._lose_reply_to, None), None
            return True

        def passes_reply(data):
            nonlocal doomed
            if self._lose_reply_with and self._lose_reply_with in data:
                doomed, self._lose_reply_with = (None, self._lose_reply_with), None
            if is_lost := bool(doomed) and data[-6:-1] == _READY_FOR_QUERY:  # the commit is done
                self.replies_lost, doomed = self.replies_lost + 1, None
            return not is_lost

        async def receive(reader, passes, in_transit):
            with suppress(OSError):
                while data := await reader.read(2**16):
                    if self.swallowing or client_writer in self._silenced:
                        self._silenced |= ends
                    elif passes(data):
                        in_transit.put_nowait((monotonic() + self.delay, data))
                    else:
                        break
            in_transit.put_nowait(None)

        requests, replies = asyncio.Queue(), asyncio.Queue()
        deliveries = [
            asyncio.create_task(_deliver(*way)) for way in ((requests, server_writer), (replies, client_writer))
        ]
        receptions = [
            asyncio.create_task(receive(client_reader, passes_request, requests)),
            asyncio.create_task(receive(server_reader, passes_reply, replies)),
        ]
        self._writers |= ends
        try:
            await asyncio.wait(deliveries, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in deliveries + receptions:
                task.cancel()
            _close(ends)
            if doomed:  # it broke before its reply came, so another must lose one
                self._lose_reply_to, self._lose_reply_with = doomed
            self._writers -= ends
            self._silenced -= ends

    async def _connect(self):
        query = parse_qs(self._target.query)
        if "host" in query:
            return await asyncio.open_unix_connection(f"{query['host'][0]}/.s.PGSQL.{query.get('port', [5432])[0]}")
        return await asyncio.open_connection(self._target.hostname, self._target.port or 5432)


async def _deliver(in_transit, writer):
    """In order, and also after the sender has hung up: a request that was given up on may still arrive."""
    while packet := await in_transit.get():
        due, data = packet
        if due > monotonic():
            await asyncio.sleep(due - monotonic())
        if not writer.is_closing():
            writer.write(data)


def _close(writers):
    for writer in writers:
        with suppress(RuntimeError):
            writer.close()


@asynccontextmanager
async def proxy_to(url, delay=0.0):
    proxy = Proxy(url, delay)
    serving = set()

    def accept(reader, writer):
        serving.add(task := asyncio.create_task(proxy.serve(reader, writer)))
        task.add_done_callback(serving.discard)
        task.add_done_callback(lambda _: _close([writer]))

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    parts = urlsplit(url)
    user = parts.netloc.rpartition("@")[0]
    proxy.url = f"postgresql://{user}@127.0.0.1:{server.sockets[0].getsockname()[1]}{parts.path}?sslmode=disable"
    try:
        yield proxy
    finally:
        server.close()
        for task in serving:
            task.cancel()
        await asyncio.gather(*serving, return_exceptions=True)
