"""Finding the coins whose stored expiry is not the one that the chain gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from arknode.actors.books.ancestry import place_commitment
from arknode.actors.runtime.turn import Turn
from arknode.messages.vtxo import Redate, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import COMMITMENTS, descendants
from arknode.storage.coins import COINS
from arknode.storage.expiry import DATED_BY_CHAIN, counts_blocks, expiry_of
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


def redatings(turn: Turn, keys: Iterable[str]) -> tuple[tuple[Outpoint, VtxoEvent], ...]:
    txn = turn.txn
    return tuple(
        (at, Redate(expiry_of(txn, at.txid, turn.now)[0], counts_blocks(txn, at.txid)))
        for at in map(Outpoint, keys)
    )


def coins_under(view: View, top: str) -> Iterator[str]:
    """A commitment or an ancestor. In the balance or outside it."""
    for txid in (top, *descendants(view, top)):
        yield from COINS.keys(view, f"{txid}:")


def mend_old_store(turn: Turn) -> list[str]:
    """The coins to date again, the first time only.

    Release 0.1.0 dated batches by the host's clock, and did not say which coins expire at a height.
    """
    txn = turn.txn
    if DATED_BY_CHAIN.has(txn, ""):
        return []
    DATED_BY_CHAIN.put(txn, "")
    placed = [(txid, known.block) for txid, known in COMMITMENTS.items(txn) if known.block]
    moved = [txid for txid, block in placed if place_commitment(txn, txid, block)]
    if not TERMS.need(txn).exit_delay.in_seconds:
        return list(COINS.keys(txn))
    return list(dict.fromkeys(key for txid in moved for key in coins_under(txn, txid)))
