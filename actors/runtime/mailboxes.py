"""The order in which stored mail is handled. Rebuilt from disk after a start or failed commit.

Mail to urgent kinds goes first. The rest waits in three queues by where it came from: actors and
their effects, outside callers, and timers. Work in progress gets most turns, so a flood of
callers or timers cannot bury it, and the other two get a fixed share, so neither starves.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
from collections import deque
from collections.abc import Set

from arknode.actors.runtime.turn import Letter
from arknode.messages.codec import CodecError, Record, decode
from arknode.messages.runtime import DeadLetter, Mail
from arknode.storage import runtime as tables
from arknode.storage.txn import Txn

_Line = tuple[str, str]
"""An address and an ordering key."""


class Mailboxes:
    def __init__(self, urgent_kinds: Set[str]) -> None:
        self._urgent_kinds = urgent_kinds
        self._urgent: deque[Letter] = deque()
        self._inner: deque[Letter] = deque()
        self._outer: deque[Letter] = deque()
        self._timers: deque[Letter] = deque()
        self._shares = itertools.cycle([*[self._inner] * 6, self._outer, self._timers])
        self._backing_off: list[tuple[float, int, Letter]] = []
        self._line_of: dict[int, _Line] = {}
        self._held_count = 0
        self.blocked: dict[_Line, deque[Letter]] = {}
        """Lines whose first message has failed, each with the mail that stands behind it."""

    @property
    def backlog(self) -> int:
        """Waiting mail, less fired timers, which limit themselves. Safe from any thread."""
        queued = len(self._urgent) + len(self._inner) + len(self._outer)
        return queued + len(self._backing_off) + self._held_count

    @property
    def timers_waiting(self) -> int:
        return len(self._timers)

    @property
    def ready(self) -> bool:
        return bool(self._urgent or self._inner or self._outer or self._timers)

    @property
    def next_retry(self) -> float | None:
        return self._backing_off[0][0] if self._backing_off else None

    def load(self, txn: Txn, now: float) -> None:
        for key, data in tables.MAIL.raw(txn):
            try:
                mail = decode(data, Mail)
            except CodecError as error:
                tables.MAIL.delete(txn, key)
                wreck = Mail(int(key, 16), "root", data)
                tables.DEAD.put(txn, key, DeadLetter(wreck, error.message, now))
                continue
            if mail.attempts:
                with contextlib.suppress(Exception):  # If unreadable, delivery will bury it.
                    message = decode(mail.body, Record)
                    self.back_off((mail, message), message.ordering_key())
                    continue
            self.add((mail, None))

    def add(self, letter: Letter) -> None:
        self.queue_for(letter[0]).append(letter)

    def take(self, urgent_only: bool = False) -> Letter | None:
        queue = self._urgent
        if not (queue or urgent_only):
            queue = next(self._shares) or self._inner or self._outer or self._timers
        return queue.popleft() if queue else None

    def back_off(self, letter: Letter, key: str) -> None:
        """Keep failed mail until its time, and block its line until it is done with."""
        mail = letter[0]
        heapq.heappush(self._backing_off, (mail.not_before, mail.seq, letter))
        if (mail.to, key) not in self.blocked:
            self.blocked[mail.to, key] = deque()
            self._line_of[mail.seq] = (mail.to, key)

    def hold(self, letter: Letter, key: str) -> bool:
        """Set mail aside if its line is blocked."""
        behind = self.blocked.get((letter[0].to, key))
        if behind is not None:
            behind.append(letter)
            self._held_count += 1
        return behind is not None

    def unblock(self, mail: Mail) -> None:
        """Once mail that had failed is gone, what stood behind it goes first."""
        if line := self._line_of.pop(mail.seq, None):
            for letter in reversed(self.blocked.pop(line)):
                self.queue_for(letter[0]).appendleft(letter)
                self._held_count -= 1

    def release_due(self, now: float) -> None:
        while self._backing_off and self._backing_off[0][0] <= now:
            self.add(heapq.heappop(self._backing_off)[2])

    def queue_for(self, mail: Mail) -> deque[Letter]:
        if mail.to.partition("/")[0] in self._urgent_kinds:
            return self._urgent
        if mail.timer:
            return self._timers
        return self._inner if mail.sender else self._outer
