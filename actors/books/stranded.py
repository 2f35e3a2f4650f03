"""A way on for coins that were signed away to an operation which can never be tried again."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.ports import Chain
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import AUTO, Coin, Expired, Forfeiting, PendingForfeit, Utxo
from arknode.messages.disputes import DisputeCause
from arknode.messages.errors import Cause
from arknode.messages.operator import IndexedVtxo
from arknode.messages.vtxo import Release
from arknode.protocol.outpoint import Outpoint
from arknode.storage.balance import TIMES
from arknode.storage.coins import UTXOS
from arknode.storage.exits import ENDED_JOBS
from arknode.storage.expiry import is_cut_short
from arknode.storage.onchain import is_mature
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


def free_expired(turn: Turn, holder: str, coins: Iterable[Coin], policy: Policy) -> None:
    """Let a round reclaim those that have expired, by the chain's time and not by a clock.

    The operator can sweep such a coin, so its forfeit gives nothing more away, and no exit is left
    to end the lock. The operation stays pending until its coins are gone or left over.
    """
    now = TIMES.get(turn.txn, "median")
    for coin in coins:
        locked = isinstance(coin.state, PendingForfeit | Forfeiting) and coin.holder == holder
        lapsed = locked and urgency(coin.vtxo, now, policy) is Urgency.EXPIRED
        if lapsed and not is_cut_short(turn.txn, coin.vtxo, now):
            ledger.relay(turn, [coin.vtxo.outpoint], Release(holder))


def freed_deposit(view: View, outpoint: Outpoint) -> Utxo | None:
    """The deposit of a pending round, if the round has let it go and it can be swept.

    The sweep and the round's commitments exclude each other, so whichever confirms ends the other.
    """
    utxo = UTXOS.get(view, outpoint)
    return utxo if utxo and not utxo.holder and is_mature(view, utxo) else None


def is_unsweepable(view: View, coin: Coin) -> bool:
    """Its exit was declined as dust, and not only because fees were high."""
    job = ENDED_JOBS.get(view, coin.vtxo.outpoint)
    declined = job is not None and job.problem is not None and job.problem.code == Cause.DUST
    return declined and is_tiny(view, coin.vtxo.amount)


def is_tiny(view: View, amount: int) -> bool:
    """A sweep at any usual fee rate would leave dust."""
    return amount < 2 * TERMS.need(view).dust


def is_beyond_refresh(view: View, coin: Coin) -> bool:
    return coin.vtxo.dispute.cause is DisputeCause.ON_CHAIN and is_tiny(view, coin.vtxo.amount)


def is_left_over(view: View, coin: Coin, pays: bool) -> bool:
    """It was freed at its expiry, and no round may ever reclaim it.

    An old commitment can still take it. So an operation that `pays` somebody, and might be repeated
    once it has failed, waits for any coin that is more than dust.
    """
    is_asking = isinstance(coin.state, PendingForfeit) and coin.holder == AUTO
    is_free = is_asking or isinstance(coin.state, Expired)
    is_turned_away = coin.refresh_failed_at >= coin.vtxo.expires_at
    return is_free and (is_tiny(view, coin.vtxo.amount) or (is_turned_away and not pays))


def is_only_dust(
    view: View, coins: Iterable[Coin], on_chain: Collection[Outpoint], unspent: Collection[Outpoint]
) -> bool:
    """None of a payment's coins is worth waiting for, so a lock has nothing left to protect."""
    return all(
        (coin.vtxo.outpoint in on_chain and is_unsweepable(view, coin))
        or (coin.vtxo.outpoint in unspent and is_left_over(view, coin, pays=True))
        for coin in coins
    )


def published(chain: Chain, listed: Iterable[IndexedVtxo]) -> tuple[Outpoint, ...]:
    """Those that the indexer calls unrolled, and that the chain really has in a block."""
    unrolled = (vtxo.outpoint for vtxo in listed if vtxo.unrolled)
    return tuple(at for at in unrolled if (seen := chain.sighting(at.txid)) and seen.block)
