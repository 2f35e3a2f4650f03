"""Requests to an explorer: telling its answers from a proxy's, and finding its routes."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from arknode.adapters import relay
from arknode.adapters.fields import load, one_line
from arknode.adapters.throttle import Throttle
from arknode.adapters.transport import Query, Reply, Request, Transport
from arknode.messages.errors import Unreachable
from arknode.protocol.errors import DecodeError, ProtocolError

T = TypeVar("T")

_NO_SUCH_ITEM = re.compile(rb"(transaction|block) not found|no such|out of range", re.IGNORECASE)
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html|head|body)", re.IGNORECASE)
_NO_ROUTE = (404, 405, 501)
_NAME = re.compile(r"/\w{26,}")


class BadStatus(Unreachable):
    """The server answered, but not with what was asked for."""

    def __init__(self, reason: str, status: int) -> None:
        error = relay.unreachable(reason)
        super().__init__(error.message, error.code)
        self.status = status


class NoRoute(BadStatus):
    """It does not serve that path. Another dialect's may do."""


class Explorer:
    def __init__(self, transport: Transport) -> None:
        self.send = Throttle(transport, relay.unreachable).request
        self._served: dict[str, int] = {}

    def get(self, path: str, parse: Callable[[bytes], T], query: Query = ()) -> T:
        return read(path, self.send(Request("GET", path, query)), parse)

    def find(self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """None only on the explorer's word: a proxy's 404 must not read as a vanished deposit."""
        reply = self.send(Request("GET", path))
        if reply.status == 404 and _NO_SUCH_ITEM.search(reply.body[:200]):
            return None
        return read(path, reply, parse)

    def either(self, question: str, *ways: Callable[[], T]) -> T:
        """The answer by whichever way is served, trying first the one that last was."""
        known, errors = self._served.get(question, 0), []
        for number in (known, *range(known), *range(known + 1, len(ways))):
            try:
                answer = ways[number]()
            except NoRoute as error:
                errors.append(error)
            else:
                self._served[question] = number
                return answer
        raise errors[0]


def read(path: str, reply: Reply, parse: Callable[[bytes], T]) -> T:
    if reply.status in _NO_ROUTE:
        raise NoRoute(f"it does not serve {_route(path)} (HTTP {reply.status})", reply.status)
    if not 200 <= reply.status < 300:
        said = one_line(complaint(reply), 120)
        raise BadStatus(
            f"HTTP {reply.status} {said}".strip() + f", for {_route(path)}", reply.status
        )
    if _WEB_PAGE.match(reply.body[:200]):
        advice = "the URL must be that of the API, which mostly ends in /api"
        raise NoRoute(f"it answered {_route(path)} with a web page; {advice}", reply.status)
    try:
        return parse(reply.body)
    except ProtocolError as error:
        raise relay.unreachable(str(error)) from error


def _route(path: str) -> str:
    return _NAME.sub("/...", path)


def complaint(reply: Reply) -> str:
    """electrs gives an error as text, and mempool's backend wraps it in JSON."""
    with suppress(DecodeError):
        return load(reply.body[:1000])["error"].text()
    return text(reply.body[:1000])


def text(body: bytes) -> str:
    return body.decode(errors="replace").strip()
