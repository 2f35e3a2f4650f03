"""Noticing that the clock has stepped, so that what waits or ages is not misled by it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from arknode.actors.runtime.turn import Batch
from arknode.messages.runtime import ClockSetBack
from arknode.storage import runtime as tables
from arknode.storage.meta import META

LEAST_STEP = 5
"""A smaller one delays a timer by less than it would take to move them all."""


class ClockWatch:
    """Without `steady`, only a step back can be told from the passing of time."""

    def __init__(self, clock: Callable[[], float], steady: Callable[[], float] | None) -> None:
        self._clock, self._steady = clock, steady
        self._last: tuple[float, float] | None = None
        self.step = 0.0
        """Seconds by which the clock has stepped since the store was last told."""

    @property
    def is_set_back(self) -> bool:
        return self.step <= -LEAST_STEP

    def read(self) -> float:
        now, steady = self._clock(), self._steady() if self._steady else 0.0
        if self._last:
            moved = now - self._last[0]
            step = moved - (steady - self._last[1]) if self._steady else min(0.0, moved)
            self.step += step if abs(step) >= LEAST_STEP else 0
        self._last = now, steady
        return now

    def account(self, batch: Batch, starting: bool) -> None:
        """Call `settled` once the batch is on disk."""
        txn, stored = batch.txn, META.get(batch.txn, "clock")
        if starting:
            self.step = min(0.0, batch.now - stored)
        if abs(batch.now - stored) >= LEAST_STEP:
            META.put(txn, "clock", int(batch.now))
        if abs(self.step) >= LEAST_STEP:
            tables.note_step(txn, self.step)
        if self.is_set_back:
            _move_timers(batch, self.step)
            for kind, actor in batch.actors.items():
                if actor.minds_clock:
                    batch.post(kind, ClockSetBack(-self.step), sender="clock")

    def settled(self) -> None:
        self.step = 0.0


def _move_timers(batch: Batch, seconds: float) -> None:
    """Each keeps the wait that it had left."""
    for key in list(tables.DUE.keys(batch.txn)):
        _, address, name = key.split(" ", 2)
        if timer := tables.readable_timer(batch.txn, f"{address} {name}"):
            tables.set_timer(batch.txn, address, name, replace(timer, due=timer.due + seconds))
