"""A `Devnet` behind HTTP on loopback."""

from __future__ import annotations

import asyncio
import errno
import logging
import os
import random
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

import uvicorn
from starlette import requests, responses, websockets
from starlette.types import Receive, Scope, Send

from arknode.devnet.clock import Clock
from arknode.devnet.control import problem
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.devnet.operator import Settings
from arknode.devnet.wire import Request, Response, Stream
from arknode.protocol import nostr

T = TypeVar("T")

HOST = "127.0.0.1"
MAX_BODY = 4 * 1024 * 1024
MAX_BACKLOG = 100_000  # Frames waiting for a reader that has stopped reading.
_DELEGATE = "/delegate"
_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]

log = logging.getLogger(__name__)


class Server:
    """A running devnet server. One lock serialises its requests, its timer and `call`."""

    def __init__(self, devnet: Devnet, port: int) -> None:
        self.url = f"http://{HOST}:{port}"
        self.esplora_url = f"{self.url}/esplora"
        self.delegate_url = f"{self.url}{_DELEGATE}"
        self.delegate: Callable[[Request], Response] | None = None
        """Answers under `delegate_url`. It is a client, so it runs on a thread and may call us."""
        self._devnet, devnet.url = devnet, self.url
        # The relay needs the lightning extra. Without it, cards name HTTP alone.
        devnet.relay = f"ws://{HOST}:{port}/relay" if nostr.available() else None
        self._lock = threading.RLock()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._streams: set[Stream] = set()
        self._stopping = asyncio.Event()

    def call(self, function: Callable[[Devnet], T]) -> T:
        """Run `function` on the devnet, from any thread, then whatever it made due.

        Requests wait meanwhile, so `function` must not make one.
        """
        with self._lock:
            if self._stopping.is_set():
                raise DevnetError("the devnet server has stopped")
            try:
                self._devnet.tick()
                result = function(self._devnet)
                self._devnet.tick()
                return result
            finally:
                self._loop.call_soon_threadsafe(self._tick)

    def stop(self) -> None:
        """Ask the server to shut down. Safe from any thread and from a signal handler."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._wind_down)

    def _wind_down(self) -> None:
        with self._lock:
            self._stopping.set()
            for stream in self._streams:
                stream.close()

    def _tick(self) -> None:
        """Run what is due, and sleep until the next deadline."""
        if self._timer is not None:
            self._timer.cancel()
        with self._lock:
            if self._stopping.is_set():
                return
            try:
                self._devnet.tick()
                delay = self._delay()
            except Exception:
                log.exception("the devnet failed to run its due work")
                delay = 1.0
        self._timer = None if delay is None else self._loop.call_later(delay, self._tick)

    def _delay(self) -> float | None:
        deadline, clock = self._devnet.next_deadline(), self._devnet.clock
        if deadline is None or (clock.mode == "manual" and deadline > clock.now()):
            return None
        return max(0.0, deadline - clock.now())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await self._relay(websockets.WebSocket(scope, receive, send))
            return
        try:
            answer = await self._answer(requests.Request(scope, receive))
        except requests.ClientDisconnect:
            return
        if isinstance(answer, Stream):
            await self._stream(answer, receive, send)
            return
        headers = {"retry-after": str(answer.retry_after)} if answer.retry_after else None
        reply = responses.Response(answer.body, answer.status, headers, answer.content_type)
        try:
            await reply(scope, receive, send)
        finally:
            self._tick()

    async def _relay(self, peer: websockets.WebSocket) -> None:
        from arknode.devnet.lightning.relay import Connection

        connection = Connection()
        with suppress(websockets.WebSocketDisconnect, DevnetError, KeyError):  # A binary frame.
            await peer.accept()
            while True:
                text = await peer.receive_text()
                for reply in self.call(partial(connection.receive, text)):
                    await peer.send_json(reply)

    async def _answer(self, incoming: requests.Request) -> Response | Stream:
        body = bytearray()
        async for chunk in incoming.stream():
            body += chunk
            if len(body) > MAX_BODY:
                return problem(413, f"the request body is over {MAX_BODY} bytes")
        query = tuple(incoming.query_params.multi_items())
        path, headers = incoming.scope["path"], dict(incoming.headers.items())
        client = incoming.client.host if incoming.client else ""
        request = Request(incoming.method, path, query, headers, bytes(body), client)
        if self.delegate and path.startswith(f"{_DELEGATE}/"):
            request = replace(request, path=path.removeprefix(_DELEGATE))
            return await asyncio.to_thread(self.delegate, request)
        with self._lock:
            if self._stopping.is_set():
                return problem(503, "the devnet is shutting down")
            try:
                return self._devnet.handle(request)
            except Exception as error:
                log.exception("the devnet failed on %s %s", request.method, path)
                return problem(500, f"internal error: {error!r}")

    async def _stream(self, stream: Stream, receive: Receive, send: Send) -> None:
        changed = asyncio.Event()

        def on_change() -> None:
            if len(stream.frames) > MAX_BACKLOG and not stream.closed:
                stream.close()
            self._loop.call_soon_threadsafe(changed.set)

        async def close_on_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            with self._lock:
                stream.close()

        stream.on_change = on_change
        self._streams.add(stream)
        watcher = asyncio.create_task(close_on_disconnect())
        try:
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            self._tick()
            while True:
                changed.clear()
                with self._lock:
                    body, more = b"".join(stream.frames), not stream.closed
                    stream.frames.clear()
                await send({"type": "http.response.body", "body": body, "more_body": more})
                if not more:
                    return
                await changed.wait()
        finally:
            watcher.cancel()
            self._streams.discard(stream)
            with self._lock:
                stream.on_change = lambda: None
                stream.close()


class _Uvicorn(uvicorn.Server):
    def __init__(self, server: Server, on_ready: Callable[[Server], None]) -> None:
        config = uvicorn.Config(
            server,
            interface="asgi3",
            lifespan="off",
            ws="websockets-sansio" if server._devnet.relay else "none",
            ws_max_size=MAX_BODY,
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=600,  # Longer than clients keep theirs, so none finds it just shut.
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._server, self._on_ready = server, on_ready

    async def main_loop(self) -> None:
        self._server._tick()
        self._on_ready(self._server)
        await self._server._stopping.wait()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn's own handler raises the signal again, before the devnet is closed.
        self._server.stop()


def serve(
    directory: Path | None,
    port: int,
    *,
    clock: Clock | str = "shifted",
    settings: Settings | None = None,
    rng: random.Random | None = None,
    auto_mine: bool | None = None,
    on_ready: Callable[[Server], None] = lambda server: None,
    **traits: Any,
) -> None:
    """Serve the devnet in `directory` until SIGINT, SIGTERM or `Server.stop`.

    Port 0 takes a free port, and no directory keeps nothing. `on_ready` runs on the serving thread
    once requests are accepted. Raises `DevnetError` if the port or the directory is in use.
    `like` and other `traits` are those of `Devnet`.
    """

    async def run(devnet: Devnet, listener: socket.socket) -> None:
        server = Server(devnet, listener.getsockname()[1])
        try:
            await _Uvicorn(server, on_ready).serve([listener])
        finally:
            server._wind_down()

    with _listen(port) as listener:
        devnet = Devnet(directory, clock, rng, settings, auto_mine=auto_mine, **traits)
        with closing(devnet):
            asyncio.run(run(devnet, listener))


@contextmanager
def serve_in_background(
    directory: Path | None = None,
    port: int = 0,
    *,
    clock: Clock | str = "shifted",
    settings: Settings | None = None,
    rng: random.Random | None = None,
    auto_mine: bool | None = None,
    **traits: Any,
) -> Iterator[Server]:
    """`serve` on a thread of its own, for as long as the `with` block lasts."""
    ready: Future[Server] = Future()

    def run() -> None:
        try:
            serve(
                directory,
                port,
                clock=clock,
                settings=settings,
                rng=rng,
                auto_mine=auto_mine,
                on_ready=ready.set_result,
                **traits,
            )
        except BaseException as error:
            if ready.done():
                raise
            ready.set_exception(error)

    thread = threading.Thread(target=run, name="arknode-devnet", daemon=True)
    thread.start()
    server = ready.result()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise DevnetError(f"port {port} is out of range: choose 0 to 65535")
    # asyncio sets TCP_NODELAY only on connections whose protocol is named; without it, every
    # reply waits 40 ms between its head and its body.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":  # Elsewhere this option lets two servers share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((HOST, port))
        listener.listen()
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise DevnetError(f"port {port} is already in use: choose another") from error
        raise DevnetError(f"cannot listen on port {port}: {error.strerror}") from error
    return listener
