"""When somebody else can first take an output on a stored transaction's way to the chain."""

from __future__ import annotations

from arknode.messages.chain import Block
from arknode.messages.coins import Vtxo
from arknode.protocol.ancestry import Role
from arknode.protocol.branch import BATCH_OUTPUT
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS, SPENDERS
from arknode.storage.fraud import ALARMS, WATCHED
from arknode.storage.txn import Index, View
from arknode.storage.wallet import time_of_height

DATED_BY_CHAIN = Index("dated_by_chain")  # One row, once no expiry rests on the host's clock.


def expiry_of(view: View, txid: str, now: float) -> tuple[int, int]:
    """When a stored transaction's coins expire, and the lifetime of its first batch to do so.

    That is with the batch, unless a published part of its path has started a delay that ends
    sooner. One in blocks is counted from the tip.
    """
    first, lifetime = _batch_expiry(view, txid, now)
    for block, delay in _running_delays(view, txid):
        if delay.in_seconds:
            first = min(first, block.time + delay.value)
        else:
            first = min(first, time_of_height(view, block.height + delay.value, now))
    return first, lifetime


def is_cut_short(view: View, vtxo: Vtxo, now: float) -> bool:
    """Only a published ancestor can have made it expire, so the operator needs its forfeit."""
    txid = vtxo.outpoint.txid
    if vtxo.swept or not _running_delays(view, txid):
        return False
    return now < _batch_expiry(view, txid, now)[0]


def _batch_expiry(view: View, txid: str, now: float) -> tuple[int, int]:
    def expiry(id: str, lifetime: int) -> int:
        batch = COMMITMENTS.need(view, id)
        if batch.block is None or not (blocks := _lifetime_in_blocks(view, id)):
            return batch.started_at + lifetime
        return time_of_height(view, batch.block.height + blocks, now)

    lifetimes = ANCESTORS.need(view, txid).ancestor.lifetimes.items()
    return min((expiry(id, lifetime), lifetime) for id, lifetime in lifetimes)


def counts_blocks(view: View, txid: str) -> bool:
    batches = ANCESTORS.need(view, txid).ancestor.lifetimes
    by_batch = any(_lifetime_in_blocks(view, id) for id in batches)
    return by_batch or any(not delay.in_seconds for _, delay in _running_delays(view, txid))


def _running_delays(view: View, txid: str) -> list[tuple[Block, Delay]]:
    """On each published output that the rest of the path must spend, with the block that has it.

    After it a former owner can take a VTXO, and the operator a checkpoint. A tree's own delays
    never end before its batch's, so nothing is walked until a spent VTXO is on chain.
    """
    if ALARMS.is_empty(view) or _block_of(view, txid):
        return []
    running, seen, waiting = list[tuple[Block, Delay]](), {txid}, [txid]
    while waiting:
        step = ANCESTORS.need(view, waiting.pop()).ancestor
        for parent in () if step.role is Role.TREE else step.parents:
            if block := _block_of(view, parent):
                running += [(block, step.delay)] if step.delay else []
            elif parent not in seen:
                seen.add(parent)
                waiting.append(parent)
    return running


def _block_of(view: View, txid: str) -> Block | None:
    watched = WATCHED.get(view, txid)
    return watched.block if watched else None


def _lifetime_in_blocks(view: View, commitment: str) -> int:
    """Zero for a batch whose lifetime is in seconds."""
    root = SPENDERS.get(view, Outpoint.of(commitment, BATCH_OUTPUT))
    delay = ANCESTORS.need(view, root).ancestor.delay if root else None
    return delay.value if delay and not delay.in_seconds else 0
