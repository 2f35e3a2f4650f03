"""A way on for coins that were signed away to an operation which can never be tried again."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.actors import ledger
from arknode.actors.expiry import Urgency, urgency
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Coin, Forfeiting, PendingForfeit
from arknode.messages.vtxo import Release
from arknode.storage.balance import TIMES


def free_expired(turn: Turn, holder: str, coins: Iterable[Coin], policy: Policy) -> None:
    """Let a round reclaim those that have expired, by the chain's time and not by a clock.

    The operator can sweep such a coin, so its forfeit gives nothing more away, and no exit is left
    to end the lock. The operation stays pending until its coins are gone.
    """
    now = TIMES.get(turn.txn, "median")
    for coin in coins:
        locked = isinstance(coin.state, PendingForfeit | Forfeiting) and coin.holder == holder
        if locked and urgency(coin.vtxo, now, policy) is Urgency.EXPIRED:
            ledger.relay(turn, [coin.vtxo.outpoint], Release(holder))
