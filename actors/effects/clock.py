"""The node's clock. It never steps with the host's: only the chain's word moves it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from arknode.actors.ports import Chain, Operator
from arknode.actors.rules.true_time import HOUR, Readings, fits, true_time
from arknode.messages.chain import Block, Header
from arknode.messages.errors import ArknodeError
from arknode.messages.timing import Timing

_UNCHECKED_GAP = 12 * HOUR
"""A clock that is fast by less cannot make a coin that is not yet due look expired."""
_WATCHING_SECONDS, _BLOCKS_AT_ONCE = 600, 3


class NodeClock:
    """It runs at the pace of `steady`, from `offset` seconds after the host's time."""

    def __init__(
        self, host: Callable[[], float], steady: Callable[[], float], offset: float = 0.0
    ) -> None:
        self._host, self._steady, self._offset = host, steady, offset
        self._lead = host() - steady() + offset
        self._follows_devnet = False
        self._last_look: tuple[float, int] | None = None
        self._went_back_for: Block | None = None

    def __call__(self) -> float:
        return self._steady() + self._lead

    @property
    def offset(self) -> float:
        """From the host's time, in steps of a second or more so that it is seldom stored."""
        offset = self() - self._host()
        if abs(offset) < 1:
            self._offset = 0.0
        elif abs(offset - self._offset) >= 1:
            self._offset = offset
        return self._offset

    def follow(self, now: float | None) -> None:
        """Take the time that a development network publishes, if it does."""
        self._follows_devnet = now is not None
        if now is not None:
            self._set(now)

    def read_tip(self, chain: Chain, operator: Operator) -> Header:
        """The best block, by which the clock is then set."""
        try:
            tip = chain.tip()
        except ArknodeError:
            self._judge(None, operator)
            raise
        self._judge(tip, operator)
        return tip

    def check(self, last: Header, chain: Chain, operator: Operator) -> None:
        """Before a start: a long absence and a wrong clock look alike, and every timer is due."""
        plausible = not self.offset and self() <= last.block.time + _UNCHECKED_GAP
        if plausible or self._follows_devnet:
            return
        with contextlib.suppress(ArknodeError):
            if not fits(self._host(), tip := self.read_tip(chain, operator)):
                operator.terms()  # Its answer is dated.
                self._judge(tip, operator)

    def timing(self, tip: Header, operator: Operator) -> Timing:
        now, theirs = self(), operator.clock()
        age = int(now - tip.block.time)
        if self._follows_devnet:
            return Timing(tip_age=age)
        return Timing(-int(self.offset), 0 if theirs is None else int(theirs - now), age)

    def _judge(self, tip: Header | None, operator: Operator) -> None:
        if self._follows_devnet:
            return
        seen = Readings(self(), self._host(), operator.clock(), tip, self._is_just_mined(tip))
        # Or an operator could hold time still for as long as the chain source is frozen.
        now = true_time(seen, may_go_back=tip is not None and tip.block != self._went_back_for)
        if tip and now < seen.own and now != seen.host:
            self._went_back_for = tip.block
        self._set(now)

    def _is_just_mined(self, tip: Header | None) -> bool:
        if tip is None:
            return False
        last, self._last_look = self._last_look, (self._steady(), tip.block.height)
        if last is None or self._steady() - last[0] > _WATCHING_SECONDS:
            return False
        return 0 < tip.block.height - last[1] <= _BLOCKS_AT_ONCE

    def _set(self, now: float) -> None:
        if abs(now - self()) >= 1:  # Less is only the time that an answer took.
            self._lead = now - self._steady()
