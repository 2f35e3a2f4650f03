"""A delegate's API on a socket. It takes no token, and has no route to the wallet."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING

from anyio import CapacityLimiter, to_thread
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from arknode.api.delegate_service import MAX_BODY, DelegateService, failure
from arknode.messages.delegate_server import DelegateSettings
from arknode.messages.errors import ArknodeError, Overloaded
from arknode.messages.plain import Json
from arknode.server.gate import ADVICE, SAFE_HEADERS, Rates, read_body
from arknode.server.listener import Listener
from arknode.web.limits import Limits

if TYPE_CHECKING:
    from arknode.home.layout import Directory
    from arknode.node import Node

log = logging.getLogger("arknode.server")

LIMITS = Limits(body_bytes=MAX_BODY, rate=2, burst=50)
_THREADS = 8


class DelegateServer(Listener):
    """Makes a node a delegate at `url` until it is closed. Port 0 takes a free one.

    Beyond loopback it needs `tls_cert`, or else `insecure`. `limits.rate` is for each address.
    """

    def __init__(
        self,
        node: Node,
        listen: str = "127.0.0.1:7002",
        settings: DelegateSettings | None = None,
        *,
        tls_cert: Directory | None = None,
        tls_key: Directory | None = None,
        insecure: bool = False,
        limits: Limits = LIMITS,
    ) -> None:
        self._service = DelegateService(node, settings or DelegateSettings())
        self.key = self._service.key.hex()
        # A wallet in a web page may call it: no cookie or token goes with a request.
        app = CORSMiddleware(_App(self._service, limits), ["*"], ["GET", "POST"], ["*"])
        super().__init__(app, listen, tls_cert, tls_key, insecure, limits, "owners' requests")
        try:
            self._service.start()
        except BaseException:
            super().close()
            raise

    def close(self) -> None:
        """Take no more requests, and see through any batch that it is in. The node runs on."""
        super().close()
        self._service.stop()


class _App:
    def __init__(self, service: DelegateService, limits: Limits) -> None:
        self._service, self._limits, self._rates = service, limits, Rates(limits)
        self._threads, self._open = CapacityLimiter(_THREADS), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, reply = await self._answer(scope, receive)
        except ArknodeError as error:
            status, reply = failure(error)
        except Exception:
            log.exception("%s %a failed", scope["method"], scope["path"])
            status, reply = failure(ArknodeError("the server failed"))
        headers = {**SAFE_HEADERS, **ADVICE.get(status, {})}
        await JSONResponse(reply, status, headers)(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> tuple[int, Json]:
        self._rates.count((scope.get("client") or "?")[0])
        body = await read_body(Headers(scope=scope), receive, self._limits)
        if self._open >= self._limits.open_requests:
            raise Overloaded("the delegate has too many requests open: try again", "busy")
        self._open += 1
        try:
            call = partial(self._service.handle, scope["method"], scope["path"], body)
            return await to_thread.run_sync(call, limiter=self._threads)
        finally:
            self._open -= 1
