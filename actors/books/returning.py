"""Sats that are on their way back to the wallet, and that a payment may wait for."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.flow import Flows
from arknode.actors.runtime.turn import Turn
from arknode.messages.wallet import WALLET
from arknode.storage.actions import OPEN
from arknode.storage.balance import BY_CATEGORY, Category


def comes_back(turn: Turn, missing: int) -> bool:
    """Whether that much is about to return, as change or from a refresh that nobody asked for."""
    if (missing := missing - sum(flow.awaited(turn.txn) for flow in Flows.of(turn))) <= 0:
        return True
    for _, amount in BY_CATEGORY.items(turn.txn, f"{Category.ASKING} "):
        if (missing := missing - int(amount)) <= 0:
            return True
    for id, owner in OPEN.items(turn.txn):
        if owner != WALLET:
            other = ledger.get(turn.txn, id)
            missing -= sum(flow.returning(turn.txn, other) for flow in Flows.of(turn))
        if missing <= 0:
            return True
    return False
