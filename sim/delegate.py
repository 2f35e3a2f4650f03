"""A real delegate on simulated time, which wallets reach through the simulated transport."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from arknode.adapters.transport import TransportError
from arknode.api.delegate_server import RenewalInfo
from arknode.api.delegate_service import DelegateService
from arknode.devnet import wire
from arknode.messages.delegate_server import DelegateSettings
from arknode.messages.errors import NotRunning
from arknode.sim.wallet import SimNode


class SimDelegate:
    """`node` is the wallet that runs it, and gets its fees."""

    def __init__(self, node: SimNode, url: str, settings: DelegateSettings) -> None:
        self.node, self.url, self.process = node, url, node.process
        self.service = DelegateService(node, settings)
        self.key = self.service.key
        self.intercept: Callable[[wire.Request, wire.Response], wire.Response] | None = None
        """Sees each reply on its way out, and gives the one to send."""
        self.forgets = False
        """While this is set, it says yes to each request and keeps none."""
        self.process.on_start = lambda: self.process.effects.append(self._serve)
        self.service.start()

    def handle(self, request: wire.Request) -> wire.Response:
        if not self.process.alive:
            raise TransportError("the connection was refused")
        if self.forgets and request.method == "POST":
            return wire.Response.json({})
        restarts = self.process.restarts
        status, reply = self.service.handle(request.method, request.path, request.body)
        if self.process.restarts != restarts:
            raise TransportError("the connection was cut")
        response = wire.Response.json(reply, status)
        return self.intercept(request, response) if self.intercept else response

    def requests(self, status: str | None = None) -> list[RenewalInfo]:
        return self.node.delegate_server.requests(status, limit=1 << 62)

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        self.process.restart()
        self._serve()

    def _serve(self) -> None:
        with contextlib.suppress(NotRunning):  # Killed again, and its next start will do this.
            self.service.start()
