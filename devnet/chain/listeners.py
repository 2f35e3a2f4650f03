"""Telling others of each block and reorg, in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from arknode.devnet.chain.blocks import Block


@dataclass(frozen=True, slots=True)
class Reorg:
    """The blocks above `fork_height` were replaced; `dropped` txids are now known nowhere."""

    fork_height: int
    removed: tuple[Block, ...]
    dropped: tuple[str, ...]


class Listeners:
    def __init__(self) -> None:
        self._block_listeners: list[Callable[[Block], None]] = []
        self._reorg_listeners: list[Callable[[Reorg], None]] = []
        self._notices: deque[Callable[[], None]] = deque()
        self._notifying = False

    def on_block(self, listener: Callable[[Block], None]) -> Callable[[], None]:
        """Call `listener` with each new block, in order. Returns the call that unsubscribes.

        The indexes already hold the block, and the listener may broadcast.
        """
        self._block_listeners.append(listener)
        return partial(self._block_listeners.remove, listener)

    def on_reorg(self, listener: Callable[[Reorg], None]) -> Callable[[], None]:
        """Call `listener` after each reorg, before the new branch goes to the block listeners."""
        self._reorg_listeners.append(listener)
        return partial(self._reorg_listeners.remove, listener)

    def _announce(self, blocks: Sequence[Block], reorg: Reorg | None = None) -> None:
        if reorg:
            self._notices.extend(partial(call, reorg) for call in self._reorg_listeners)
        self._notices.extend(partial(call, b) for b in blocks for call in self._block_listeners)
        if self._notifying:  # A listener is mining: its blocks wait their turn.
            return
        self._notifying = True
        try:
            while self._notices:
                self._notices.popleft()()
        finally:
            self._notifying = False
