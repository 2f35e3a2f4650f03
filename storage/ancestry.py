"""Verified ancestry: everything that an exit needs, each transaction stored once."""

from __future__ import annotations

from collections.abc import Collection

from arknode.messages.coins import Commitment, Verified
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.delay import DAY
from arknode.protocol.outpoint import Outpoint
from arknode.storage.txn import Index, Table, View, ordinal

ANCESTORS = Table("ancestor", Verified)
SPENDERS = Index("ancestor_spender")  # An outpoint, to the ancestor that spends it.
COMMITMENTS = Table("commitment", Commitment)
PRUNABLE = Index("ancestor_prunable")  # "time txid": when to ask whether a path's end is needed.
DELEGATED_LEAVES = Index("ancestor_delegated")  # "commitment leaf", if our delegate cosigned it.
SPENT_BEFORE_RESTORE = Index(
    "vtxo_bygone"
)  # Coins that a restore found spent, of which only history is kept.


def ancestor(view: View, txid: str) -> Ancestor | None:
    row = ANCESTORS.get(view, txid)
    return row.ancestor if row else None


def ark_spender(view: View, outpoint: Outpoint) -> str:
    """The stored Ark transaction that spends a VTXO through its checkpoint, if there is one."""
    checkpoint = SPENDERS.get(view, outpoint)
    return (checkpoint and SPENDERS.get(view, Outpoint.of(checkpoint, 0))) or ""


def descendants(view: View, txid: str) -> list[str]:
    """The stored transactions below this one, each once."""
    found, waiting = dict[str, None](), [txid]
    while waiting:
        for _, child in SPENDERS.items(view, f"{waiting.pop()}:"):
            if child not in found and ANCESTORS.has(view, child):
                found[child] = None
                waiting.append(child)
    return list(found)


def kept_until(view: View, ancestor: Ancestor) -> int:
    """Until its last batch expires, a new payment to us can descend from it."""
    batches = ((COMMITMENTS.get(view, id), life) for id, life in ancestor.lifetimes.items())
    return max((batch.started_at + life for batch, life in batches if batch), default=0) + DAY


def next_review(view: View, time: int) -> str | None:
    """The first key of `PRUNABLE`, if it is due."""
    key = PRUNABLE.first_key(view)
    return key if key and key < ordinal(time + 1) else None


def is_within(view: View, txids: Collection[str], limit: int) -> bool:
    """Whether these and all their ancestors are at most that many. Most often nothing is walked."""
    if sum(ANCESTORS.need(view, txid).size for txid in txids) <= limit:
        return True
    seen, waiting = set(txids), list(txids)
    while waiting and len(seen) <= limit:
        new = [id for id in ANCESTORS.need(view, waiting.pop()).ancestor.parents if id not in seen]
        seen.update(new)
        waiting += new
    return len(seen) <= limit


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
