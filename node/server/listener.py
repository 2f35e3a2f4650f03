"""The socket: where the API listens, its TLS, and its connections."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import os
import socket
import threading
from collections.abc import Collection
from typing import Any, Self, cast
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from arknode.home.layout import Directory
from arknode.messages.errors import InvalidInput, Refused
from arknode.node import Node
from arknode.protocol.text import shown
from arknode.server.app import create_app
from arknode.web.limits import Limits, is_loopback

_CLOSE_SECONDS = 3


class Listener:
    """Serves an application at `url`, on a thread of its own. `private` is what TLS would hide."""

    def __init__(
        self,
        app: ASGIApp,
        listen: str,
        tls_cert: Directory | None,
        tls_key: Directory | None,
        insecure: bool,
        limits: Limits,
        private: str,
    ) -> None:
        host, port = _address(listen)
        if tls_key and not tls_cert:
            raise InvalidInput("a TLS key goes with a certificate")
        if not (tls_cert or insecure or is_loopback(host)):
            message = f"on {host}, {private} would cross the network in the clear: give --tls-cert"
            raise InvalidInput(f"{message} and --tls-key, or else --insecure", "tls_required")
        config = uvicorn.Config(
            app,
            http=cast(Any, functools.partial(_Connection, limits=limits)),
            loop="asyncio",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            h11_max_incomplete_event_size=limits.head_bytes,
            timeout_graceful_shutdown=_CLOSE_SECONDS,
            ssl_certfile=tls_cert and os.path.expanduser(tls_cert),
            ssl_keyfile=tls_key and os.path.expanduser(tls_key),
            ssl_keyfile_password="-",  # Else OpenSSL would prompt for one.
        )
        try:
            config.load()
        except OSError as error:
            message = "cannot use the TLS certificate and its key, which must be unencrypted PEM"
            raise InvalidInput(f"{message}: {error.strerror}", "invalid_certificate") from None
        listening = _bind(host, port)
        name = f"[{host}]" if ":" in host else host
        self.url = f"http{'s' if tls_cert else ''}://{name}:{listening.getsockname()[1]}"
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listening],), name="arknode-http", daemon=True
        )
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()


class Server(Listener):
    """Serves a node at `url`, on a thread of its own, until it is closed. Port 0 takes a free one.

    Beyond loopback it needs `tls_cert`, or else `insecure`. Without TLS it answers only to IP
    addresses, `localhost`, the name that it listens on, and `hosts`.
    """

    def __init__(
        self,
        node: Node,
        listen: str,
        *,
        tls_cert: Directory | None = None,
        tls_key: Directory | None = None,
        insecure: bool = False,
        hosts: Collection[str] = (),
        limits: Limits | None = None,
    ) -> None:
        limits = limits or Limits()
        self._app = create_app(node, limits=limits, hosts=(_address(listen)[0], *hosts))
        super().__init__(self._app, listen, tls_cert, tls_key, insecure, limits, "tokens")

    def close(self) -> None:
        """End the streams, and give other requests a moment to finish. The node runs on."""
        self._app.state.closing = True
        super().close()


def _address(listen: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{listen}")
        if parts.hostname and parts.port is not None and parts.netloc == listen:
            return parts.hostname, parts.port
    raise InvalidInput(f"listen on HOST:PORT, such as 127.0.0.1:8400, not {shown(listen, 80)}")


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise Refused(f"cannot listen on {host}:{port}: {error}", "port_unavailable") from None
    # Each connection inherits it. Without it, a response's body waits for its head's ACK.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


class _Connection(H11Protocol):
    """Dropped once we have waited too long for its client to send a request, or to read."""

    def __init__(self, *args: Any, limits: Limits, **named: Any) -> None:
        super().__init__(*args, **named)
        self._limits = limits
        self._patience: asyncio.TimerHandle | None = None
        self._waiting_since = math.inf

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait()
        if len(self.connections) > self._limits.connections:
            every = cast(set[_Connection], self.connections)
            min(filter(_Connection._is_waited_for, every), key=_waiting_since)._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._patience:
            self._patience.cancel()

    def on_response_complete(self) -> None:
        self._wait()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._wait()
        super().pause_writing()

    def _wait(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._waiting_since = self.loop.time()
        self._patience = self.loop.call_later(self._limits.slow_seconds, self._give_up)

    def _is_waited_for(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.flow.write_paused

    def _give_up(self) -> None:
        if self._is_waited_for():
            self._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


def _waiting_since(connection: _Connection) -> float:
    return connection._waiting_since
