"""A payment provider on loopback that counts its charges, and then misbehaves as it is told to."""

import socket
import ssl
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc

HOST = "127.0.0.1"
RECEIPT = b'{"cents": "1250"}'


def _http(status, body=RECEIPT, header=b"", missing=0):
    head = b"HTTP/1.1 %d Status\r\nContent-Type: application/json\r\nConnection: close\r\n" % status
    return head + header + b"Content-Length: %d\r\n\r\n" % (len(body) + missing) + body


def _mysql(number, payload):
    return len(payload).to_bytes(3, "little") + bytes([number]) + payload


_MYSQL_OK = b"\0\0\0\2\0\0\0"
_MYSQL_GREETING = b"\x0a8.0.0\0\1\0\0\0saltsalt\0\x01\x82\x2d\2\0\0\0\x15" + bytes(10) + b"saltsaltsalt\0"

# What each protocol answers to a charge. All but "decline" count it.
REPLIES = {
    "http": {
        "accept": _http(200),
        "decline": _http(402),
        "rubbish": b"\xffrubbish\r\n\r\n",
        "short body": _http(200, missing=10),
        "bad json": _http(200, b"<html>"),
        "bad gzip": _http(200, header=b"Content-Encoding: gzip\r\n"),
        "missing field": _http(200, b"{}"),
        "bad number": _http(200, b'{"cents": "many"}'),
        "redirect": _http(303, header=b"Location: /receipt\r\n"),
        **{str(status): _http(status) for status in (500, 502, 503, 504)},
    },
    "line": {"accept": b"1250\n", "decline": b"declined\n", "rubbish": b"rubbish\n"},
    "smtp": {"accept": b"250 ok\r\n", "decline": b"554 declined\r\n", "rubbish": b"rubbish\r\n"},
    "redis": {"accept": b":1250\r\n", "decline": b"-ERR declined\r\n", "rubbish": b"rubbish\r\n"},
    "mysql": {
        "accept": _mysql(1, _MYSQL_OK),
        "decline": _mysql(1, b"\xff\x26\x04#23000declined"),
        "rubbish": b"rubbish\r\n",
    },
    "grpc": {"accept": RECEIPT, "decline": None, "rubbish": b"rubbish"},
}
SILENCES = ("hang", "reset", "close")
UNREACHABLE = ("refuse", "stall")


def behaviours(protocol):
    return (*REPLIES[protocol], *SILENCES, *UNREACHABLE)


class Provider:
    """Meets each charge with the next of its behaviours, and stays at the last. Use it in a `with` statement.

    With `tls`, a server's SSLContext, it speaks the protocol over TLS.
    """

    def __init__(self, protocol, *script, tls=None):
        self.protocol = protocol
        self.charges = 0
        self.port = 0
        self._script = list(script or ["accept"])
        self._tls = tls
        self._lock = threading.RLock()
        self._stopping = threading.Event()
        self._sockets = []
        self._threads = []
        self._door = self._door_state = self._acceptor = self._filler = self._grpc = None

    def __enter__(self):
        if self.protocol == "grpc":
            self._start_grpc()
        self.behave(*self._script)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        with self._lock:
            self._close_door()
        self._shut_connections()
        if self._grpc:
            self._grpc.stop(None).wait()
        for thread in self._threads:
            thread.join()
        for each in self._sockets:
            each.close()

    def behave(self, *script):
        """Change behaviour, on the same port."""
        assert set(script) <= set(behaviours(self.protocol))
        with self._lock:
            self._script = list(script)
            state = script[0] if script[0] in UNREACHABLE else "open"
            if state != self._door_state and not self._stopping.is_set():
                self._close_door()
                self._open_door(state)

    def _charge(self):
        # The next behaviour starts before the reply, so that even an instant retry meets it.
        with self._lock:
            behaviour = self._script[0]
            self.charges += behaviour != "decline"
            self.behave(*(self._script[1:] or self._script))
        return behaviour

    # The listening socket

    def _open_door(self, state):
        self._door, self._door_state = socket.socket(), state
        self._door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._door.bind((HOST, self.port))  # a port that is bound but not listening refuses, and stays ours
        self.port = self._door.getsockname()[1]
        if state == "stall":  # a full backlog drops further connections without a word
            self._door.listen(0)
            self._filler = socket.create_connection((HOST, self.port))
        elif state == "open":
            self._door.listen()
            self._acceptor = self._spawn(self._accept, self._door)

    def _close_door(self):
        state, self._door_state = self._door_state, None
        if state == "open":  # closing a socket wouldn't wake the thread in accept()
            socket.create_connection((HOST, self.port)).close()
            self._acceptor.join()
        elif state == "stall":
            self._filler.close()
        if state:
            self._door.close()

    def _accept(self, door):
        while self._door_state == "open":
            connection = door.accept()[0]
            if self._door_state != "open":
                connection.close()
                return
            if self._tls:
                with suppress(OSError):
                    connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
            self._sockets.append(connection)
            self._spawn(self._relay_to_grpc if self._grpc else self._serve, connection)

    def _spawn(self, function, *arguments):
        thread = threading.Thread(target=function, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _shut_connections(self, how=socket.SHUT_RDWR):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(how)

    # Raw protocols

    def _serve(self, connection):
        with suppress(OSError), connection, connection.makefile("rb") as reader:
            if isinstance(connection, ssl.SSLSocket):
                connection.do_handshake()
            for _ in _DIALOGUES[self.protocol](reader, connection.sendall):
                behaviour = self._charge()
                if behaviour == "hang":
                    self._stopping.wait()
                elif behaviour == "reset":
                    _reset_on_close(connection)
                if behaviour not in REPLIES[self.protocol]:
                    return
                connection.sendall(REPLIES[self.protocol][behaviour])

    # gRPC has a real server, behind a relay that can cut its connections

    def _start_grpc(self):
        methods = {"Charge": grpc.unary_unary_rpc_method_handler(self._serve_grpc)}
        self._grpc = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler("Provider", methods)])
        self._grpc_port = self._grpc.add_insecure_port(f"{HOST}:0")
        self._grpc.start()

    def _serve_grpc(self, request, context):
        ended = threading.Event()
        if not context.add_callback(ended.set):
            ended.set()
        behaviour = self._charge()
        if behaviour == "decline":
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "declined")
        if behaviour == "reset":
            for each in list(self._sockets):
                with suppress(OSError):
                    _reset_on_close(each)
        if behaviour in ("reset", "close"):
            self._shut_connections(socket.SHUT_RD)  # wakes the relay, which closes them
        if behaviour in SILENCES:
            ended.wait()
        return REPLIES["grpc"].get(behaviour, b"")

    def _relay_to_grpc(self, connection):
        with suppress(OSError), connection, socket.create_connection((HOST, self._grpc_port)) as server:
            replies = self._spawn(_copy, server, connection)
            _copy(connection, server)
            server.shutdown(socket.SHUT_RDWR)
            replies.join()


def _reset_on_close(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)


# Each dialogue yields when it has read a whole charge.


def _http_dialogue(reader, send):
    length = 0
    for line in reader:
        if line.lower().startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
        elif line == b"\r\n":
            reader.read(length)
            yield
            return


def _line_dialogue(reader, send):
    if reader.readline():
        yield


def _smtp_dialogue(reader, send):
    send(b"220 provider\r\n")
    for line in reader:
        if line.upper() == b"DATA\r\n":
            send(b"354 go on\r\n")
            if b".\r\n" in reader:
                yield
        else:
            send(b"221 bye\r\n" if line.upper() == b"QUIT\r\n" else b"250 ok\r\n")


def _redis_dialogue(reader, send):
    for line in reader:
        words = [reader.readline() for _ in range(2 * int(line[1:]))]
        if words[1] == b"INCRBY\r\n":
            yield
        else:
            send(b"+OK\r\n")


def _mysql_dialogue(reader, send):
    send(_mysql(0, _MYSQL_GREETING))
    while header := reader.read(4):
        if reader.read(int.from_bytes(header[:3], "little")).startswith(b"\3INSERT"):
            yield
        else:
            send(_mysql(header[3] + 1, _MYSQL_OK))


_DIALOGUES = {
    "http": _http_dialogue,
    "line": _line_dialogue,
    "smtp": _smtp_dialogue,
    "redis": _redis_dialogue,
    "mysql": _mysql_dialogue,
}
