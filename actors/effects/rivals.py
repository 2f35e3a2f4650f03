"""Who has spent the inputs of an ancestor, for the exits and the fraud watch."""

from __future__ import annotations

from arknode.actors.ports import Chain
from arknode.messages.chain import Sighting
from arknode.protocol.ancestry import Ancestor, Role
from arknode.protocol.exit import is_operator_sweep


def first_spender(chain: Chain, ancestor: Ancestor) -> tuple[Sighting | None, bool]:
    """The ancestor itself or its most senior rival, and whether that is the operator's sweep."""
    tx = ancestor.tx
    spends = ((txin.outpoint, chain.spender(txin.outpoint)) for txin in tx.inputs)
    seen = [(at, spender) for at, spender in spends if spender]
    rivals = [(at, spender) for at, spender in seen if spender.txid != tx.txid]
    if not rivals:
        return (seen[0][1] if seen else None), False
    at, rival = min(rivals, key=lambda pair: pair[1].seniority())
    # The delayed leaf of a VTXO is a former owner's. That of any other output is the operator's.
    theirs = chain.transaction(rival.txid) if ancestor.role is not Role.CHECKPOINT else None
    return rival, theirs is not None and is_operator_sweep(theirs, at, ancestor.delay)
