"""Remembering a server's "slow down", for every worker that talks to it."""

from __future__ import annotations

import threading
from collections.abc import Callable

from arknode.actors.runtime.retry import backoff
from arknode.adapters.transport import Reply, Request, Transport, TransportError
from arknode.messages.errors import RateLimited, Unreachable

BUSY = 429
_UNAVAILABLE = 503
_TRIES = 4
_LONGEST_PAUSE = 2.0
"""Longer waits belong to stored timers, which hold no worker thread."""
_LONGEST_WAIT = 3600.0
"""One request an hour burdens nobody, and a wild header must not keep us from a deadline."""
_UNTOLD = backoff(0.25, 300)


class Throttle:
    """All requests to one server go through one of these."""

    def __init__(self, transport: Transport, unreachable: Callable[[str], Unreachable]) -> None:
        self._transport, self._unreachable = transport, unreachable
        self._lock = threading.Lock()
        self._until = 0.0
        self._refusals = 0
        """In a row."""

    @property
    def wait(self) -> float:
        """Seconds until the server may be asked again."""
        return min(max(0.0, self._until - self._transport.now()), _LONGEST_WAIT)

    @property
    def is_holding(self) -> bool:
        """The wait is too long for a worker to sit through."""
        return self.wait > _LONGEST_PAUSE

    def request(self, request: Request, *, urgent: bool = False) -> Reply:
        """The reply, unless it is "slow down". While a wait lasts, nothing is sent.

        An `urgent` request is worthless later, so it is sent once all the same.
        """
        for attempt in range(_TRIES):
            wait = 0 if urgent and not attempt else self.wait
            if wait > _LONGEST_PAUSE:
                break
            if wait:
                self._transport.pause(wait)
            refusals = self._refusals
            try:
                reply = self._transport.request(request)
            except TransportError as error:
                raise self._unreachable(str(error)) from error
            self.note(reply, refusals)
            if reply.status != BUSY:
                return reply
        raise self.refusal()

    def note(self, reply: Reply, refusals: int | None = None) -> None:
        """Take in a reply. `refusals` is the count from when its request was sent.

        Requests that were in flight together thus lengthen the backoff once.
        """
        with self._lock:
            if reply.status != BUSY and not (reply.status == _UNAVAILABLE and reply.retry_after):
                self._refusals = 0
                return
            if refusals in (None, self._refusals):
                self._refusals += 1
            wait = reply.retry_after or _UNTOLD.delay(max(1, self._refusals))
            self._until = max(self._until, self._transport.now() + min(wait, _LONGEST_WAIT))

    def refusal(self) -> RateLimited:
        error = self._unreachable("it is limiting our requests (HTTP 429)")
        return RateLimited(error.message, error.code, max(self.wait, 1.0))
