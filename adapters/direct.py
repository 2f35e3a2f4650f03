"""HTTP/1.1 straight to a server, parsed by llhttp.

httpcore's own connections parse in Python, at a seventh of the whole cost of a payment.
"""

from __future__ import annotations

import re
import socket
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import httpcore

MAX_HEAD = 100 * 1024
"""The most bytes in a row that are no part of a body: headers, trailers and chunk sizes."""
_READ = 64 * 1024
_WORD = rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_START = re.compile(_WORD + rb" [!-~]+")
_NAME, _VALUE = re.compile(_WORD), re.compile(rb"[^\x00-\x08\x0a-\x1f\x7f]*")


class Direct:
    """Stands in for an `httpcore.ConnectionPool` of one connection with no proxy."""

    def __init__(
        self, tls: ssl.SSLContext, keepalive_expiry: float, backend: httpcore.NetworkBackend
    ) -> None:
        self._tls, self._keepalive_expiry, self._backend = tls, keepalive_expiry, backend
        self._stream: httpcore.NetworkStream | None = None
        self._good_until = 0.0
        """Zero unless the last reply was read to its end, and nothing came after it."""

    def handle_request(self, request: httpcore.Request) -> httpcore.Response:
        data, timeouts = _on_the_wire(request), request.extensions["timeout"]
        sock: socket.socket = self._open(request.url, timeouts["connect"]).get_extra_info("socket")
        self._good_until = 0
        if sock.gettimeout() != timeouts["read"]:
            sock.settimeout(timeouts["read"])
        with suppress(ConnectionError, ssl.SSLError):  # It may have refused early, and said why.
            sock.sendall(data)
        reply = _Reply()
        while not reply.status:
            if not reply.read(sock):
                raise httpcore.RemoteProtocolError("the server disconnected without a reply")
        body = self._body(reply, sock)
        return httpcore.Response(reply.status, headers=reply.headers, content=body)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream, self._good_until = None, 0

    def _open(self, url: httpcore.URL, timeout: float) -> httpcore.NetworkStream:
        stream, is_fresh = self._stream, time.monotonic() < self._good_until
        # An idle connection has something to read only if the server has closed it.
        if stream and is_fresh and not stream.get_extra_info("is_readable"):
            return stream
        self.close()
        origin, host = url.origin, url.host.decode()
        stream = self._backend.connect_tcp(host, origin.port, timeout)
        if origin.scheme == b"https":
            self._tls.set_alpn_protocols(["http/1.1"])
            stream = stream.start_tls(self._tls, host, timeout)
        self._stream = stream
        return stream

    def _body(self, reply: _Reply, sock: socket.socket) -> Iterator[bytes]:
        while True:
            if reply.body:
                chunks, reply.body = reply.body, []
                yield b"".join(chunks)
            if reply.is_whole:
                if reply.keeps_alive:
                    self._good_until = time.monotonic() + self._keepalive_expiry
                return
            if not reply.read(sock):
                if reply.states_its_end():
                    message = "the server closed without sending a complete message body"
                    raise httpcore.RemoteProtocolError(message)
                return


class _Reply:
    """What has come of one reply. The parser calls the `on_` methods."""

    def __init__(self) -> None:
        import httptools

        self._parser = httptools.HttpResponseParser(self)
        self._illegal = (httptools.HttpParserError, httptools.HttpParserUpgrade)
        self.status = 0
        """Zero until the whole head is in."""
        self.headers: list[tuple[bytes, bytes]] = []
        self.body: list[bytes] = []
        self.is_whole = self.keeps_alive = False
        self._since_body = 0

    def read(self, sock: socket.socket) -> bool:
        """False once the server has closed."""
        if self._since_body > MAX_HEAD:
            raise httpcore.RemoteProtocolError(f"the reply's headers are over {MAX_HEAD} bytes")
        if not (data := sock.recv(_READ)):
            return False
        self._since_body += len(data)
        try:
            self._parser.feed_data(data)
        except self._illegal as error:
            self.keeps_alive = False
            if not self.is_whole:
                raise httpcore.RemoteProtocolError(f"an illegal reply: {error}") from None
        return True

    def states_its_end(self) -> bool:
        return any(name in (b"content-length", b"transfer-encoding") for name, _ in self.headers)

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise ValueError("a second reply")  # This stops the parser.
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name.lower(), value.strip()))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:  # Anything less only announces the real reply.
            self.status, self.keeps_alive = status, self._parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self.body.append(chunk)
        self._since_body = 0

    def on_message_complete(self) -> None:
        self.is_whole = bool(self.status)


def _on_the_wire(request: httpcore.Request) -> bytes:
    """Head and body in one piece, so that the server wakes once."""
    start, headers = b"%s %s" % (request.method, request.url.target), request.headers
    is_valid = all(_NAME.fullmatch(name) and _VALUE.fullmatch(value) for name, value in headers)
    if not (is_valid and _START.fullmatch(start)):
        raise httpcore.LocalProtocolError
    assert isinstance(request.stream, Iterable)
    lines = (start + b" HTTP/1.1", *map(b": ".join, headers), b"", b"".join(request.stream))
    return b"\r\n".join(lines)
