"""The order in which stored mail is handled. Rebuilt from disk after a start or failed commit."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterable

from arknode.actors.runtime.turn import Letter

_Line = tuple[str, str]


class Mailboxes:
    def __init__(self, urgent_kinds: Iterable[str]) -> None:
        self._urgent_kinds = frozenset(urgent_kinds)
        self._urgent: deque[Letter] = deque()
        self._normal: deque[Letter] = deque()
        self._held: dict[_Line, list[Letter]] = {}
        self._wake: list[tuple[float, _Line]] = []

    def __len__(self) -> int:
        return len(self._urgent) + len(self._normal) + sum(map(len, self._held.values()))

    @property
    def ready(self) -> bool:
        return bool(self._urgent or self._normal)

    @property
    def next_retry(self) -> float | None:
        return self._wake[0][0] if self._wake else None

    def is_urgent(self, address: str) -> bool:
        return address.partition("/")[0] in self._urgent_kinds

    def add(self, letter: Letter) -> None:
        (self._urgent if self.is_urgent(letter[0].to) else self._normal).append(letter)

    def take(self) -> Letter | None:
        queue = self._urgent or self._normal
        return queue.popleft() if queue else None

    def hold(self, letter: Letter, key: str, now: float) -> bool:
        """Set mail aside if it is backing off, or stands behind mail that is."""
        mail = letter[0]
        line = (mail.to, key)
        if line in self._held:
            self._held[line].append(letter)
        elif mail.not_before > now:
            self._held[line] = [letter]
            heapq.heappush(self._wake, (mail.not_before, line))
        else:
            return False
        return True

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def release_due(self, now: float) -> None:
        while self._wake and self._wake[0][0] <= now:
            line = heapq.heappop(self._wake)[1]
            queue = self._urgent if self.is_urgent(line[0]) else self._normal
            queue.extendleft(reversed(self._held.pop(line)))
