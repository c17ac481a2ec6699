"""A loopback proxy in front of the test's own database, for cutting and swallowing traffic."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qs, urlsplit


class Proxy:
    def __init__(self, target):
        self._target = urlsplit(target)
        self._writers = set()
        self.swallowing = False
        self.replies_lost = 0
        self._lose_reply_to = None

    def lose_reply_to(self, request, after=b""):
        """Once `after` has been sent, let the next `request` through and cut the connection in place of its reply."""
        self._lose_reply_to = (request, after)

    async def _connect(self):
        query = parse_qs(self._target.query)
        if "host" in query:
            return await asyncio.open_unix_connection(f"{query['host'][0]}/.s.PGSQL.{query.get('port', [5432])[0]}")
        return await asyncio.open_connection(self._target.hostname, self._target.port or 5432)

    async def serve(self, client_reader, client_writer):
        server_reader, server_writer = await self._connect()
        self._writers |= {client_writer, server_writer}
        armed = doomed = False

        async def requests():
            nonlocal armed, doomed
            while data := await client_reader.read(2**16):
                if self._lose_reply_to:
                    request, after = self._lose_reply_to
                    armed = armed or after in data
                    if armed and request in data:
                        doomed, self._lose_reply_to = True, None
                if not self.swallowing:
                    server_writer.write(data)

        async def replies():
            while data := await server_reader.read(2**16):
                if doomed and data[-6:-1] == b"Z\0\0\0\5":  # ReadyForQuery: the commit is done
                    self.replies_lost += 1
                    return
                if not self.swallowing:
                    client_writer.write(data)

        pumps = [asyncio.create_task(requests()), asyncio.create_task(replies())]
        await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)
        client_writer.close()
        server_writer.close()

    def cut_all(self):
        for writer in self._writers:
            with suppress(RuntimeError):
                writer.close()


@asynccontextmanager
async def proxy_to(url):
    proxy = Proxy(url)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    parts = urlsplit(url)
    user = parts.netloc.rpartition("@")[0]
    proxy.url = f"postgresql://{user}@127.0.0.1:{server.sockets[0].getsockname()[1]}{parts.path}?sslmode=disable"
    try:
        yield proxy
    finally:
        server.close()
        proxy.cut_all()
