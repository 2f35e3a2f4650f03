"""The commands that look after a running node."""

from __future__ import annotations

from arknode.api.core import Core
from arknode.messages.errors import InvalidInput
from arknode.messages.runtime import ROOT, DropDeadLetter, ReplayDeadLetter


class Upkeep(Core):
    def retry_dead_letter(self, seq: int) -> None:
        """Send it to its actor again. If that keeps failing it comes back under a new number."""
        self._link.ask(ROOT, ReplayDeadLetter(_letter_number(seq)))

    def drop_dead_letter(self, seq: int) -> None:
        """Forget it for good. An operation that it served stays as it is."""
        self._link.ask(ROOT, DropDeadLetter(_letter_number(seq)))


def _letter_number(seq: int) -> int:
    if type(seq) is not int or not 0 < seq < 1 << 63:
        raise InvalidInput(f"{seq!r:.40} is not the number of a dead letter")
    return seq
