"""The windows in which an operator with a schedule runs its batches."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.devnet.errors import DevnetError


@dataclass(frozen=True, slots=True)
class SessionSchedule:
    """A window of `length` seconds opens at `start`, and again every `period` seconds.

    In arkd a window only changes how many intents a batch needs, and how long it takes. This is
    the operator that asks for more intents outside its windows than ever come.
    """

    period: int
    length: int
    start: int = 0

    def __post_init__(self) -> None:
        if self.period <= 0 or self.period % 60:
            raise DevnetError("a schedule's period must be a whole number of minutes")
        if not 0 < self.length <= self.period:
            raise DevnetError("a scheduled window must last from one second to a whole period")

    def window(self, now: float) -> tuple[int, int]:
        """The start and end of the window that is open, or else of the next."""
        passed = max(0, int((now - self.start - self.length) // self.period) + 1)
        opens = self.start + passed * self.period
        return opens, opens + self.length
