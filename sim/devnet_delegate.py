"""The delegate that a served devnet includes: a real node, behind the devnet's own port."""

from __future__ import annotations

import contextlib
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from arknode.devnet import wire
from arknode.devnet.server import Server
from arknode.messages.delegate_server import DelegateSettings
from arknode.messages.errors import ArknodeError, NotRunning

if TYPE_CHECKING:
    from arknode.api.delegate_service import DelegateService
    from arknode.node import Node


class DevnetDelegate:
    """Its wallet is made at the first request, so a devnet that never delegates pays nothing."""

    def __init__(self, directory: Path | None, settings: DelegateSettings | None = None) -> None:
        self._directory, self._settings = directory, settings or DelegateSettings()
        self._service: DelegateService | None = None
        self._resources = contextlib.ExitStack()
        self._lock, self._closed = threading.Lock(), False

    def attach(self, server: Server) -> None:
        self._server, server.delegate = server, self._handle
        if self._directory and self._directory.exists():  # It may hold requests.
            wake = wire.Request("GET", "/v1/delegate/info")
            threading.Thread(target=self._handle, args=(wake,), daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._resources.close()

    def _handle(self, request: wire.Request) -> wire.Response:
        from arknode.api.delegate_service import failure

        try:
            status, reply = self._running().handle(request.method, request.path, request.body)
        except ArknodeError as error:
            status, reply = failure(error)
        return wire.Response.json(reply, status)

    def _running(self) -> DelegateService:
        with self._lock:
            if self._closed:
                raise NotRunning("the devnet has stopped")
            self._service = self._service or self._start()
            return self._service

    def _start(self) -> DelegateService:
        from arknode.api.delegate_service import DelegateService

        with contextlib.ExitStack() as stack:
            home = self._directory or Path(stack.enter_context(tempfile.TemporaryDirectory()), "d")
            node = _open(home, self._server)
            stack.callback(node.close, wait=False)
            service = DelegateService(node, self._settings)
            service.start()
            self._resources = stack.pop_all()
        return service


def _open(home: Path, server: Server) -> Node:
    """On this devnet, whatever its port was last time and whatever the environment names."""
    from arknode.engine import outside
    from arknode.engine.local import LocalLink
    from arknode.home import setup
    from arknode.home.config import Config
    from arknode.node import Node

    config = Config(server.url, server.esplora_url)
    if not home.exists():
        with contextlib.closing(outside.connect(config)) as world:
            setup.create(home, config, world)
    return Node(LocalLink(home, None, None, None, None, settings=config))
