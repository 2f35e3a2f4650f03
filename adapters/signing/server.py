"""The signer's socket: one route, one token, and bounds on size, time and connections."""

from __future__ import annotations

import contextlib
import socket
import socketserver
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self

from arknode.adapters.signing.service import Service
from arknode.adapters.url import BaseUrl
from arknode.messages import signer_wire as wire
from arknode.messages.errors import InvalidInput

MAX_CONNECTIONS = 64
IDLE_SECONDS = 10
DRAIN_SECONDS = 15
_SKIPPED_BYTES = 1 << 16


class SignerServer(socketserver.ThreadingTCPServer):
    """Serves on a thread of its own until it is closed. `tls` is a certificate and its key."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(
        self,
        service: Service,
        listen: str,
        tls: tuple[Path, Path] | None = None,
        insecure: bool = False,
    ) -> None:
        host, _, port = listen.rpartition(":")
        if not (host and port.isascii() and port.isdigit() and int(port) < 65_536):
            raise InvalidInput("the address to listen on is HOST:PORT, such as 127.0.0.1:7071")
        is_local = BaseUrl.parse(f"http://{host}").is_loopback and host not in ("0.0.0.0", "[::]")
        if not (is_local or tls or insecure):
            remedy = "give --tls-cert and --tls-key, or --insecure inside a tunnel"
            raise InvalidInput(f"beyond loopback the signer needs TLS: {remedy}", "tls_required")
        self.service, self._slots = service, threading.Semaphore(MAX_CONNECTIONS)
        self._tls = _context(*tls) if tls else None
        self._open: set[socket.socket] = set()
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        try:
            super().__init__((host.strip("[]"), int(port)), _Handler)
        except OSError as error:
            raise InvalidInput(f"cannot listen on {listen}: {error.strerror}") from None
        self.url = f"http{'s' if tls else ''}://{host}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        while self.service.is_signing and time.monotonic() < deadline:
            time.sleep(0.1)
        self.shutdown()
        self.server_close()
        for connection in tuple(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)  # An answer under way still goes out.

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        """The handshake is made here, on the connection's thread, so a slow one delays nobody."""
        self._open.add(request)
        try:
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                line = stack.enter_context(request.dup())
                line.settimeout(IDLE_SECONDS)
                if self._tls:
                    line = stack.enter_context(self._tls.wrap_socket(line, server_side=True))
                _Handler(line, client_address, self)
        finally:
            self._open.discard(request)
            self._slots.release()


class _Handler(BaseHTTPRequestHandler):
    server: SignerServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        service, length = self.server.service, self.headers.get("content-length", "")
        size = int(length) if length.isascii() and length.isdigit() and len(length) < 12 else -1
        if not service.admits(self.headers.get("authorization", "")):
            self.rfile.read(size if 0 <= size <= _SKIPPED_BYTES else 0)  # Or the reply is reset.
            self.send_error(401)
        elif self.path != wire.PATH:
            self.send_error(404)
        elif not 0 <= size <= wire.MAX_CALL:
            self.send_error(413)
        else:
            answer = service.answer(self.rfile.read(size))
            self.send_response(200)
            self.send_header("content-length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, format: str, *args: Any) -> None:
        """The service logs what it refuses."""


def _context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InvalidInput(f"cannot load {certificate} with the key {key}: {error}") from None
    return context
