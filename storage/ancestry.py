"""Verified ancestry: everything that an exit needs, each transaction stored once."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.messages.coins import Commitment, Provenance, Verified
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.errors import VerificationError
from arknode.storage.txn import Index, Table, Txn, View

ANCESTORS = Table("ancestor", Verified)
SPENDERS = Index("ancestor_spender")  # An outpoint, to the ancestor that spends it.
COMMITMENTS = Table("commitment", Commitment)


def ancestor(view: View, txid: str) -> Ancestor | None:
    row = ANCESTORS.get(view, txid)
    return row.ancestor if row else None


def put_provenance(txn: Txn, provenance: Provenance) -> None:
    """Two stored ancestors never spend one output: only one of them could be published."""
    for txid, commitment in provenance.commitments.items():
        if not COMMITMENTS.has(txn, txid):
            COMMITMENTS.put(txn, txid, commitment)
    for txid, new in provenance.ancestors.items():
        for txin in new.tx.inputs:
            rival = SPENDERS.get(txn, txin.outpoint)
            if rival not in (None, txid):
                message = f"the operator let both {rival} and {txid} spend {txin.outpoint}"
                raise VerificationError(message, "double_spend")
            SPENDERS.put(txn, txin.outpoint, txid)
        ANCESTORS.put(txn, txid, Verified(new))


def drop_ancestors(txn: Txn, txids: Iterable[str]) -> None:
    for txid in txids:
        if old := ancestor(txn, txid):
            ANCESTORS.delete(txn, txid)
            for txin in old.tx.inputs:
                SPENDERS.delete(txn, txin.outpoint)


def exit_path(view: View, txid: str) -> dict[str, Ancestor]:
    """The transaction and all its off-chain ancestors, parents first."""
    found: dict[str, Ancestor] = {}
    waiting = [txid]
    while waiting:
        next_id = waiting.pop()
        if next_id not in found:
            found[next_id] = ANCESTORS.need(view, next_id).ancestor
            waiting += found[next_id].parents
    return dict(sorted(found.items(), key=lambda item: (item[1].depth, item[0])))
