"""What an unconfirmed transaction and its relatives pay, worked out from the transactions."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from arknode.actors.ports import Chain
from arknode.messages.errors import Unreachable
from arknode.protocol.bump import Family, Unconfirmed
from arknode.protocol.exit import Paid
from arknode.protocol.tx import Tx, total

MAX_RELATIVES = 25
"""Nodes relay no longer chain."""
MAX_ASKED = 100
"""Inputs or outputs of one transaction. A stranger chooses how many theirs has."""

Own = Callable[[str], tuple[Tx, Paid] | None]
"""A transaction that this wallet sends, which counts even while the mempool lacks it."""


def paid_by(chain: Chain, tx: Tx) -> Paid | None:
    spent = 0
    for txin in tx.inputs:
        source = chain.transaction(txin.outpoint.txid)
        if source is None:
            return None
        spent += source.output(txin.outpoint.vout).amount
    return Paid(spent - total(tx.outputs), tx.vsize)


def family_of(chain: Chain, txid: str, own: Own) -> Family:
    found: dict[str, tuple[Tx, Paid]] = {}
    asked = [txid]
    for each in asked:
        if len(found) < MAX_RELATIVES and (waiting := _waiting(chain, each, own)):
            found[each] = waiting
            asked += (parent for parent in _parents(waiting[0])[:MAX_ASKED] if parent not in asked)
    members = {
        id: Unconfirmed(paid.fee, paid.vsize, tx.version, tuple(filter(found.get, _parents(tx))))
        for id, (tx, paid) in found.items()
    }
    return Family(txid, members, _descendants(chain, found[txid][0]) if found else None)


def _parents(tx: Tx) -> list[str]:
    return list(dict.fromkeys(txin.outpoint.txid for txin in tx.inputs))


def _waiting(chain: Chain, txid: str, own: Own) -> tuple[Tx, Paid] | None:
    seen = chain.sighting(txid)
    if seen and seen.block:
        return None
    return own(txid) or (_foreign(chain, txid) if seen else None)


def _foreign(chain: Chain, txid: str) -> tuple[Tx, Paid] | None:
    """One whose fee cannot be learnt is taken to pay none, which errs towards confirming."""
    if (tx := chain.transaction(txid)) is None:
        return None
    return tx, (len(tx.inputs) <= MAX_ASKED and paid_by(chain, tx)) or Paid(0, tx.vsize)


def _descendants(chain: Chain, root: Tx) -> Paid | None:
    """As far as the source can name them. One that is missed costs a refusal at worst."""
    found: dict[str, Paid] = {}
    outpoints = [root.outpoint(vout) for vout in range(len(root.outputs))]
    with suppress(Unreachable):
        for _, outpoint in zip(range(MAX_ASKED), outpoints, strict=False):
            spender = chain.spender(outpoint)
            if spender and spender.txid not in found and (child := _foreign(chain, spender.txid)):
                tx, found[spender.txid] = child
                outpoints += map(tx.outpoint, range(len(tx.outputs)))
    fee, vsize = sum(p.fee for p in found.values()), sum(p.vsize for p in found.values())
    return Paid(fee, vsize) if found else None
