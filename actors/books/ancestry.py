"""Storing verified ancestry and its commitments, and dropping what nothing needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from arknode.actors.books import watches
from arknode.actors.rules.true_time import batch_start
from arknode.messages.chain import Block
from arknode.messages.coins import Provenance, Verified
from arknode.messages.vtxo import MANAGER, RECEIPTS
from arknode.protocol.ancestry import MAX_ANCESTORS
from arknode.protocol.errors import VerificationError
from arknode.storage.ancestry import (
    ANCESTORS,
    COMMITMENTS,
    DELEGATED_LEAVES,
    PRUNABLE,
    SPENDERS,
    ancestor,
    descendants,
    kept_until,
)
from arknode.storage.txn import Txn, ordinal


def put_provenance(txn: Txn, provenance: Provenance) -> None:
    """Every stored ancestor can be published: its parents are here, and no rival is."""
    for txid, commitment in provenance.commitments.items():
        if not COMMITMENTS.has(txn, txid):
            COMMITMENTS.put(txn, txid, commitment)
    for txid, new in provenance.ancestors.items():
        parents = [ANCESTORS.get(txn, parent) for parent in new.parents]
        if not all(parents) or not all(COMMITMENTS.has(txn, id) for id in new.lifetimes):
            raise VerificationError(f"an ancestor of {txid} is not stored", "ancestor_missing")
        for txin in new.tx.inputs:
            rival = SPENDERS.get(txn, txin.outpoint)
            if rival not in (None, txid):
                message = f"the operator let both {rival} and {txid} spend {txin.outpoint}"
                raise VerificationError(message, "double_spend")
            SPENDERS.put(txn, txin.outpoint, txid)
        size = 1 + sum(parent.size for parent in parents if parent)
        ANCESTORS.put(txn, txid, Verified(new, min(size, MAX_ANCESTORS + 1)))
    for txid in provenance.delegated:
        for commitment_id in provenance.ancestors[txid].lifetimes:
            DELEGATED_LEAVES.put(txn, f"{commitment_id} {txid}")
    inner = {parent for new in provenance.ancestors.values() for parent in new.parents}
    for txid, new in provenance.ancestors.items():
        if txid not in inner:
            review_at(txn, txid, kept_until(txn, new))


def review_at(txn: Txn, txid: str, time: int) -> None:
    PRUNABLE.put(txn, f"{ordinal(time)} {txid}")


def drop_ancestors(txn: Txn, txids: Iterable[str]) -> None:
    for txid in txids:
        if old := ancestor(txn, txid):
            ANCESTORS.delete(txn, txid)
            for txin in old.tx.inputs:
                SPENDERS.delete(txn, txin.outpoint)
            for parent in old.parents:
                review_at(txn, parent, 0)


def reviewed(txn: Txn, key: str) -> None:
    PRUNABLE.delete(txn, key)


def place_commitment(txn: Txn, txid: str, block: Block | None) -> bool:
    """Note the block that it is in now. True if that moves the expiry of the coins under it."""
    known = COMMITMENTS.need(txn, txid)
    placed = replace(known, block=block, started_at=batch_start(known.started_at, block))
    if placed != known:
        COMMITMENTS.put(txn, txid, placed)
    return placed.started_at != known.started_at


def drop_commitment(txn: Txn, txid: str) -> None:
    """With everything that descends from it."""
    for watcher in (RECEIPTS, MANAGER):  # The second in a store of release 0.1.0.
        watches.forget(txn, txid, watcher)
    COMMITMENTS.delete(txn, txid)
    drop_ancestors(txn, descendants(txn, txid))
