"""The top of the supervision tree, as the wallet's host hears of it."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.runtime.supervision import Root
from arknode.actors.runtime.turn import Turn


class NodeRoot(Root):
    def escalated(self, turn: Turn, address: str, reason: str) -> None:
        ledger.warn_of_crashes(turn, address, reason)
