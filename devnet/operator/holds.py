"""Which coins are promised to unfinished work. Holds do not outlive a stop."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.protocol.outpoint import Outpoint


class Holds:
    """Any hold bars an off-chain spend. An exclusive one bars a new intent as well.

    An intent's hold is not exclusive, because arkd accepts a second intent for a coin as soon as
    the first has left the queue for a batch.
    """

    def __init__(self) -> None:
        self._by_holder: dict[str, tuple[Outpoint, ...]] = {}
        self._by_coin: dict[Outpoint, dict[str, bool]] = {}

    def __contains__(self, outpoint: object) -> bool:
        return outpoint in self._by_coin

    def is_exclusive(self, outpoint: Outpoint) -> bool:
        return any(self._by_coin.get(outpoint, {}).values())

    def take(self, holder: str, outpoints: Iterable[Outpoint], *, exclusive: bool = True) -> None:
        """Replace what `holder` holds. The caller has checked that the coins are free."""
        self.release(holder)
        self._by_holder[holder] = tuple(dict.fromkeys(outpoints))
        for outpoint in self._by_holder[holder]:
            self._by_coin.setdefault(outpoint, {})[holder] = exclusive

    def release(self, holder: str) -> None:
        for outpoint in self._by_holder.pop(holder, ()):
            del self._by_coin[outpoint][holder]
            if not self._by_coin[outpoint]:
                del self._by_coin[outpoint]

    def clear(self) -> None:
        self._by_holder.clear()
        self._by_coin.clear()
