"""When a stored transaction's batches expire."""

from __future__ import annotations

from arknode.protocol.branch import BATCH_OUTPUT
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS, SPENDERS
from arknode.storage.txn import Index, View
from arknode.storage.wallet import time_of_height

DATED_BY_CHAIN = Index("dated_by_chain")  # One row, once no expiry rests on the host's clock.


def expiry_of(view: View, txid: str, now: float) -> tuple[int, int]:
    """When the first batch under a stored transaction expires, and that batch's lifetime.

    A lifetime in blocks is counted from the tip.
    """

    def expiry(id: str, lifetime: int) -> int:
        batch = COMMITMENTS.need(view, id)
        if batch.block is None or not (blocks := _lifetime_in_blocks(view, id)):
            return batch.started_at + lifetime
        return time_of_height(view, batch.block.height + blocks, now)

    lifetimes = ANCESTORS.need(view, txid).ancestor.lifetimes.items()
    return min((expiry(id, lifetime), lifetime) for id, lifetime in lifetimes)


def counts_blocks(view: View, txid: str) -> bool:
    batches = ANCESTORS.need(view, txid).ancestor.lifetimes
    return any(_lifetime_in_blocks(view, id) for id in batches)


def _lifetime_in_blocks(view: View, commitment: str) -> int:
    """Zero for a batch whose lifetime is in seconds."""
    root = SPENDERS.get(view, Outpoint.of(commitment, BATCH_OUTPUT))
    delay = ANCESTORS.need(view, root).ancestor.delay if root else None
    return delay.value if delay and not delay.in_seconds else 0
