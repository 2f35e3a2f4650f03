"""What every request passes before a route sees it: its host, origin, token, rate and size."""

from __future__ import annotations

import asyncio
import ipaddress
import logging
import time
from collections import Counter
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from arknode.messages.errors import (
    ArknodeError,
    Forbidden,
    InvalidInput,
    Overloaded,
    Unauthorized,
)
from arknode.node import Node
from arknode.server.auth import NO_TOKEN, Caller, authenticate
from arknode.web.limits import Limits
from arknode.web.statuses import failure_of

log = logging.getLogger("arknode.server")

SAFE_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
}
"""On each response that does not set its own."""
ADVICE = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}
_MOST_BUCKETS = 10_000


def refusal(error: ArknodeError) -> JSONResponse:
    status, failure = failure_of(error)
    return JSONResponse(failure.as_json(), status, ADVICE.get(status))


class Gate:
    def __init__(self, app: ASGIApp, node: Node, limits: Limits, hosts: Collection[str]) -> None:
        self._app, self._node, self._limits = app, node, limits
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
        self._rates = Rates(limits)
        self._open = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = False

        async def respond(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                for name, value in SAFE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self._serve(scope, receive, respond)
        except Exception as error:
            if not isinstance(error, ArknodeError):
                log.exception("%s %a failed", scope["method"], scope["path"])
                error = ArknodeError("the server failed; its log says why", "internal")
            if not started:
                await refusal(error)(scope, receive, respond)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        self._check_site(headers, scope["scheme"])
        caller = self._caller(scope, headers)
        scope.setdefault("state", {})["caller"] = caller
        if caller is None:
            if scope["method"] != "GET":  # A stranger's body is never read.
                raise Unauthorized(NO_TOKEN)
            await self._app(scope, _replaying(b"", receive), send)
            return
        name, most = caller.token.name, self._limits.open_requests
        if self._open[name] >= most:
            raise Overloaded(f"token {name} has {most} requests open: try again when one ends")
        self._open[name] += 1
        try:
            body = await read_body(headers, receive, self._limits)
            await self._app(scope, _replaying(body, receive), send)
        finally:
            self._open[name] -= 1

    def _check_site(self, headers: Headers, scheme: str) -> None:
        """A web page must not reach us under its own name, which TLS prevents, nor from its own."""
        host = headers.get("host", "")
        if scheme != "https" and not self._is_ours(host):
            message = "this server does not answer to that host name: add it with --allow-host"
            raise Forbidden(message, "wrong_host")
        origin = headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise Forbidden("pages of other sites may not call this server", "wrong_origin")

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    def _caller(self, scope: Scope, headers: Headers) -> Caller | None:
        """Strangers are counted apart, so that none uses up the rate of a token at its address."""
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        caller = None
        try:
            if scheme.lower() == "bearer":
                caller = authenticate(self._node, secret.strip())
        finally:
            self._rates.count(
                caller.token.name if caller else f"@{(scope.get('client') or '?')[0]}"
            )
        return caller


class Rates:
    """A token bucket for each caller."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._buckets: dict[str, tuple[float, float]] = {}

    def count(self, who: str) -> None:
        now, limits = time.monotonic(), self._limits
        left, then = self._buckets.pop(who, (limits.burst, now))
        left = min(limits.burst, left + (now - then) * limits.rate)
        self._buckets[who] = (left - 1 if left >= 1 else left), now
        if len(self._buckets) > _MOST_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        if left < 1:
            raise Overloaded(f"over {limits.rate:g} requests a second: slow down", "rate_limited")


async def read_body(headers: Headers, receive: Receive, limits: Limits) -> bytes:
    most, seconds = limits.body_bytes, limits.slow_seconds
    body, declared, more = bytearray(), int(headers.get("content-length", 0)), True
    try:
        async with asyncio.timeout(seconds):
            while more and max(declared, len(body)) <= most:
                if (message := await receive())["type"] != "http.request":
                    raise InvalidInput("the request was cut off")
                body += message.get("body", b"")
                more = message.get("more_body", False)
    except TimeoutError:
        raise InvalidInput(f"the body took over {seconds:g} s", "request_timeout") from None
    if max(declared, len(body)) > most:
        raise InvalidInput(f"a request's body has at most {most} bytes", "body_too_large")
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
