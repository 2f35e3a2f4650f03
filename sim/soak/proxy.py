"""One node's way to the devnet over loopback, which loses, delays, cuts and repeats."""

from __future__ import annotations

import contextlib
import http.client
import socket
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from arknode.adapters.transport import Frame, Reply, Request
from arknode.devnet.server import HOST
from arknode.sim.transport import Delivery, Fault, Intercept

_DELAYS = (0.01, 0.05, 0.2, 1.0)
_OWN_HEADERS = ("connection", "content-length", "transfer-encoding", "host", "date")


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream: str, intercept: Intercept, luck: Callable[[], float]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.upstream, self.intercept, self.luck = urlsplit(upstream).netloc, intercept, luck
        self.slowness = 0.0
        """The chance that a request, or its reply, is held up."""
        self.ambush: Callable[[], None] | None = None
        """Called once, as the next request with a body is about to arrive or be answered."""
        self.connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut(self) -> None:
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.shutdown()
        self.cut()
        self.server_close()

    def delay(self) -> None:
        time.sleep(_DELAYS[int(self.luck() * len(_DELAYS))])

    def hold_up(self, request: Request) -> None:
        if request.body and (ambush := self.ambush) and self.luck() < 0.4:
            self.ambush = None
            ambush()
        if self.luck() < self.slowness:
            self.delay()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        self._upstream = http.client.HTTPConnection(self.server.upstream)
        self.server.connections.add(self.connection)
        try:
            with contextlib.suppress(OSError, http.client.HTTPException):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)
            self._upstream.close()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        size, url = int(self.headers.get("content-length", 0)), urlsplit(self.path)
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError
        path = url.path.removeprefix("/esplora").removeprefix("/solver")
        query = tuple(parse_qsl(url.query))
        request = Request(self.command, path, query, dict(self.headers), body)
        # A node that once finds no clock there goes by its host's for good.
        verdict = None if path == "/devnet/clock" else self.server.intercept(request)
        if isinstance(verdict, Reply):
            self._begin(verdict.status, [("content-length", str(len(verdict.body)))])
            self.wfile.write(verdict.body)
        elif verdict in (Fault.LOSE, Fault.CUT):
            raise ConnectionError
        else:
            self._forward(request, verdict)

    do_POST = do_DELETE = do_GET

    def _forward(self, request: Request, verdict: object) -> None:
        self.server.hold_up(request)
        if verdict is Fault.REPEAT:
            self._ask(request).close()
            self._upstream.close()
        reply = self._ask(request)
        headers = [(k, v) for k, v in reply.getheaders() if k.lower() not in _OWN_HEADERS]
        if reply.getheader("content-type", "").startswith("text/event-stream"):
            if verdict is not Fault.LOSE_REPLY:
                self._begin(reply.status, [*headers, ("connection", "close")])
                self._relay(request.path, reply)
            raise ConnectionError
        body = reply.read()
        self.server.hold_up(request)
        if verdict is not Fault.LOSE_REPLY or (body and self.server.luck() < 0.5):
            self._begin(reply.status, [*headers, ("content-length", str(len(body)))])
            self.wfile.write(body[: len(body) // 2] if verdict is Fault.LOSE_REPLY else body)
        if verdict is Fault.LOSE_REPLY:
            raise ConnectionError

    def _ask(self, request: Request) -> http.client.HTTPResponse:
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _OWN_HEADERS}
        self._upstream.request(request.method, self.path, request.body or None, headers)
        return self._upstream.getresponse()

    def _begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()

    def _relay(self, path: str, reply: http.client.HTTPResponse) -> None:
        for frame in _frames(reply):
            verdict = self.server.intercept(Delivery(path, Frame(frame)))
            if verdict is Fault.CUT:
                self.wfile.write(frame[: len(frame) // 2])
                return
            if verdict in (Fault.DELAY, Fault.REORDER):
                self.server.delay()
            self.wfile.write(
                frame * (0 if verdict is Fault.LOSE else 1 + (verdict is Fault.REPEAT))
            )


def _frames(reply: http.client.HTTPResponse) -> Iterator[bytes]:
    frame = b""
    while line := reply.readline():
        frame += line
        if not line.strip():
            yield frame
            frame = b""
