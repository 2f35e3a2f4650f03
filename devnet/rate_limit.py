"""The proxy before a public server, which counts each client's requests by the devnet's clock."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable

from arknode.devnet.wire import Response


class RateLimit:
    """At most `limit` requests in any `window` seconds; a limit of 0 only counts them.

    With a `penalty`, a client that asks too much is shut out for that long, and is told so.
    Without, it is refused until its oldest request leaves the window, and is told no time.
    """

    def __init__(self, now: Callable[[], float], window: float, penalty: int | None = None) -> None:
        self.limit = 0
        self.served: Counter[str] = Counter()
        self.refused: Counter[str] = Counter()
        self.peak = 0
        """The most that one client was served within a window."""
        self._now, self._window, self._penalty = now, window, penalty
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)
        self._shut_until: dict[str, float] = {}

    def refusal(self, client: str) -> Response | None:
        """None if the request may pass, and then it is counted."""
        now, recent = self._now(), self._recent[client]
        while recent and recent[0] <= now - self._window:
            recent.popleft()
        is_shut = now < self._shut_until.get(client, now)
        if self.limit and (is_shut or len(recent) >= self.limit):
            if self._penalty and not is_shut:
                self._shut_until[client] = now + self._penalty
            self.refused[client] += 1
            return Response(429, b"Too Many Requests", "text/plain", self._penalty)
        recent.append(now)
        self.served[client] += 1
        self.peak = max(self.peak, len(recent))
        return None
