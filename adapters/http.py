"""The transport over real sockets."""

from __future__ import annotations

import importlib
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import Any, Self

import httpcore
import httpx

from arknode.adapters.direct import Direct
from arknode.adapters.fields import one_line
from arknode.adapters.sse import MAX_FRAME, FrameParser
from arknode.adapters.transport import Reader, Reply, Request, Transport, TransportError
from arknode.adapters.url import BaseUrl
from arknode.messages.errors import InvalidInput
from arknode.storage.steady import steady

__all__ = ["HttpTransport", "Reply", "Request", "Transport", "TransportError"]

_CLOSED = "the connection was closed on our side"
_IDLE_LINES = 32
_WITH_BODY = ("POST", "PUT", "PATCH")
_MAX_STREAM_REFUSAL = 64 * 1024
# Common servers drop an idle connection at five seconds; reusing one just then loses a request.
_KEEP_ALIVE = 4
_FAILURES = (
    httpcore.TimeoutException,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.UnsupportedProtocol,
    OSError,
    TransportError,
)


class _Line(httpcore.SyncBackend):
    """One connection, which another thread can cut in the middle of a read.

    httpcore times each read, not the whole exchange, and closing a socket does not wake its reader.
    Shutting it down does, so the line keeps a handle on the socket beneath any TLS.
    """

    def __init__(self, tls: ssl.SSLContext, proxy: httpcore.Proxy | None) -> None:
        self.http: Direct | httpcore.ConnectionPool
        if proxy is None:
            self.http = Direct(tls, _KEEP_ALIVE, self)
        else:
            self.http = httpcore.ConnectionPool(
                tls, proxy, max_connections=1, keepalive_expiry=_KEEP_ALIVE, network_backend=self
            )
        self.cut_because: str | None = None
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def connect_tcp(self, *args: Any, **named: Any) -> httpcore.NetworkStream:
        stream = super().connect_tcp(*args, **named)
        self._hold(stream.get_extra_info("socket").dup())
        if self.cut_because:
            self.cut(self.cut_because)
        return stream

    def cut(self, reason: str) -> None:
        with self._lock, suppress(OSError):
            self.cut_because = self.cut_because or reason
            if self._socket is not None:
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._hold(None)
        self.http.close()

    def _hold(self, handle: socket.socket | None) -> None:
        with self._lock:
            if self._socket is not None:
                self._socket.close()
            self._socket = handle


class HttpTransport:
    """Talks to one server. It follows no redirect, keeps no cookie and inflates no reply.

    `timeout` bounds a whole request. `idle_timeout` bounds a stream's silence, also before its
    headers, which arkd holds back until the first event; its heartbeat comes once a minute.
    With an `address`, it connects there whatever the URL's host resolves to.
    """

    def __init__(
        self,
        base_url: str,
        *,
        timeout: float = 30.0,
        connect_timeout: float = 10.0,
        idle_timeout: float = 150.0,
        max_frame: int = MAX_FRAME,
        address: str | None = None,
        ca_file: str = "",
    ) -> None:
        self._base = BaseUrl.parse(base_url)
        self._timeout = timeout
        self._connect_timeout = min(connect_timeout, timeout)
        self._idle_timeout = idle_timeout
        self._max_frame = max_frame
        self._headers = {"user-agent": "arknode", "accept-encoding": "identity"}
        if self._base.authorization:
            self._headers["authorization"] = self._base.authorization
        origin = self._base.origin
        self._headers["host"] = origin.netloc.decode()
        self._tls, route = _tls_context(self._base, ca_file), self._base
        if address is not None:
            route = replace(self._base, origin=origin.copy_with(host=address))
            _expect_name(self._tls, origin.raw_host.decode())
        self._url = partial(
            httpcore.URL, scheme=origin.raw_scheme, host=route.origin.raw_host, port=origin.port
        )
        self._proxy = None if route.is_loopback else _proxy(self._base)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._deadlines: dict[_Line, float] = {}
        self._streams: set[_Stream] = set()
        self._watching = False
        self._idle: list[_Line] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(self, request: Request) -> Reply:
        timeout = self._timeout + request.extra_seconds
        line = self._borrow(timeout)
        try:
            with self._exchange(line, request, timeout) as response:
                if _is_stream(response):  # It would never end.
                    raise TransportError("the reply is a stream")
                return _read(response, request.limit)
        except TransportError as error:
            line.cut(str(error))  # Our handle would keep the socket open, and the server sending.
            raise
        finally:
            self._give_back(line)

    def stream(self, reader: Reader) -> _Stream:
        stream = _Stream(self._new_line())
        with self._lock:
            self._streams.add(stream)
            if self._closed.is_set():
                stream.close()
        name = "arknode-stream"
        threading.Thread(target=self._follow, args=(stream, reader), name=name, daemon=True).start()
        return stream

    def now(self) -> float:
        return steady()

    def pause(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for stream in self._streams:
                stream.close()
            for line in self._deadlines:
                line.cut(_CLOSED)
            while self._idle:
                self._idle.pop().close()

    def _new_line(self) -> _Line:
        return _Line(self._tls, self._proxy)

    def _borrow(self, timeout: float) -> _Line:
        with self._lock:
            if self._closed.is_set():
                raise self._failure(_CLOSED)
            line = self._idle.pop() if self._idle else self._new_line()
            if not self._watching:
                threading.Thread(target=self._watch, name="arknode-deadlines", daemon=True).start()
                self._watching = True
            self._deadlines[line] = time.monotonic() + timeout
            return line

    def _give_back(self, line: _Line) -> None:
        with self._lock:
            self._deadlines.pop(line, None)
            if line.cut_because or len(self._idle) >= _IDLE_LINES:
                line.close()
            else:
                self._idle.append(line)

    def _watch(self) -> None:
        """Cut each request that outlives its deadline, until none is left."""
        wait = self._timeout
        while not self._closed.wait(wait):
            with self._lock:
                now = time.monotonic()
                for line in [line for line, due in self._deadlines.items() if due <= now]:
                    del self._deadlines[line]
                    line.cut("no whole answer came in time")
                if not self._deadlines:
                    self._watching = False
                    return
                # No request that starts meanwhile can be due sooner than one timeout from now.
                wait = min(min(self._deadlines.values()) - now, self._timeout)

    @contextmanager
    def _exchange(
        self, line: _Line, request: Request, silence: float
    ) -> Iterator[httpcore.Response]:
        timeouts = {"connect": self._connect_timeout, "write": self._timeout, "read": silence}
        headers = {**self._headers, **request.headers}
        if request.body or request.method in _WITH_BODY:
            headers["content-length"] = str(len(request.body))
        try:
            outgoing = httpcore.Request(
                request.method,
                self._url(target=self._base.target(request)),
                headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                content=request.body,
                extensions={"timeout": timeouts},
            )
            response = line.http.handle_request(outgoing)
            try:
                yield response
            finally:
                response.close()
        except _FAILURES as error:
            raise self._failure(line.cut_because or _describe(error, silence)) from None
        if line.cut_because:  # To a reply with no stated length, a cut looks like its end.
            raise self._failure(line.cut_because)

    def _failure(self, reason: str) -> TransportError:
        return TransportError(f"{self._base.origin}: {reason}")

    def _follow(self, stream: _Stream, reader: Reader) -> None:
        cause: Reply | TransportError | None = self._failure("the stream's reader failed")
        try:
            request = None if stream.closed else reader.prepare()
            cause = self._listen(stream, request, reader) if request and not stream.closed else None
        except TransportError as error:
            cause = error
        finally:
            stream.line.close()
            with self._lock:
                self._streams.discard(stream)
            if cause is not None and not stream.closed:
                reader.on_end(cause)

    def _listen(self, stream: _Stream, request: Request, reader: Reader) -> Reply | TransportError:
        with self._exchange(stream.line, request, self._idle_timeout) as response:
            if not _is_stream(response):
                return _read(response, _MAX_STREAM_REFUSAL)
            parser = FrameParser(self._max_frame)
            for chunk in response.iter_stream():
                for frame in parser.feed(chunk):
                    if not stream.closed:
                        reader.on_frame(frame)
        return self._failure("the server ended the stream")


class _Stream:
    def __init__(self, line: _Line) -> None:
        self.line = line
        self.closed = False

    def close(self) -> None:
        self.closed = True
        self.line.cut(_CLOSED)


def _tls_context(base: BaseUrl, ca_file: str) -> ssl.SSLContext:
    if base.origin.scheme != "https":  # Never used, so spare the time that loading roots takes.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
    except OSError as error:
        raise InvalidInput(
            f"cannot load the trusted certificates (see {ca_file or 'SSL_CERT_FILE'}): {error}"
        ) from None


def _expect_name(tls: ssl.SSLContext, name: str) -> None:
    """httpcore can be told the name too, but forgets it in a tunnel through a proxy."""

    def naming(wrap: Callable[..., object]) -> Callable[..., object]:
        return lambda *args, **named: wrap(*args, **named | {"server_hostname": name})

    for method in ("wrap_socket", "wrap_bio"):
        setattr(tls, method, naming(getattr(tls, method)))


def _proxy(base: BaseUrl) -> httpcore.Proxy | None:
    if (url := base.proxy()) is None:
        return None
    try:
        proxy = httpx.Proxy(url)
        if proxy.url.scheme.startswith("socks"):
            importlib.import_module("socksio")
    except (ValueError, ImportError, httpx.InvalidURL):
        raise InvalidInput(
            "the proxy named in the environment cannot be used: it must be an http:// or "
            "https:// URL, or socks5:// with the socksio package installed"
        ) from None
    return httpcore.Proxy(str(proxy.url), proxy.raw_auth)


def _header(response: httpcore.Response, name: bytes) -> str:
    return b", ".join([v for key, v in response.headers if key.lower() == name]).decode("latin-1")


def _is_stream(response: httpcore.Response) -> bool:
    kind = _header(response, b"content-type").lower()
    return response.status == 200 and kind.startswith("text/event-stream")


def _read(response: httpcore.Response, limit: int) -> Reply:
    body = bytearray()
    for chunk in response.iter_stream():
        body += chunk
        if len(body) > limit:
            raise TransportError(f"the reply is longer than {limit} bytes")
    now, location = _date(_header(response, b"date")), _header(response, b"location")
    wait = _retry_after(_header(response, b"retry-after"), now)
    return Reply(response.status, bytes(body), wait, now, location or None)


@lru_cache(maxsize=4)  # It changes once a second.
def _date(text: str) -> float | None:
    try:
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, TypeError, OverflowError):
        return None


def _retry_after(wait: str, now: float | None) -> float | None:
    """Seconds, or a date. A date is held against the server's own clock, as ours may be wrong."""
    if wait.isdecimal():
        return float(wait)
    until = _date(wait) if wait else None
    return None if until is None or now is None else max(0.0, until - now)


def _describe(error: Exception, silence: float) -> str:
    match error:
        case httpcore.ConnectTimeout():
            return "no connection could be made in time"
        case httpcore.TimeoutException() | TimeoutError():
            return f"no answer for {silence:g} s"
        case httpcore.LocalProtocolError():  # Its text quotes the request.
            return "the request is not valid HTTP"
    return one_line(str(error)) or type(error).__name__
