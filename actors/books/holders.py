"""What the books say of the operations that hold a coin, or held the coins that it came from."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.ledger import UNSUBMITTED
from arknode.messages.actions import Status
from arknode.messages.coins import Coin, Vtxo
from arknode.storage.actions import ACTIONS
from arknode.storage.ancestry import ancestor
from arknode.storage.coins import ENDED_VTXOS
from arknode.storage.txn import View


def is_unsigned(view: View, holder: str) -> bool:
    """It is an operation that nobody else has heard of, so cancelling it is safe."""
    action = ACTIONS.get(view, holder) if holder else None
    return action is not None and action.status is Status.PENDING and action.stage in UNSUBMITTED


def spent_for(view: View, vtxo: Vtxo) -> Iterator[Coin]:
    """Our own inputs of the payment that made it."""
    payment = ancestor(view, vtxo.outpoint.txid) if vtxo.preconfirmed else None
    for txid in payment.parents if payment else ():
        checkpoint = ancestor(view, txid)
        if checkpoint and (coin := ENDED_VTXOS.get(view, checkpoint.tx.inputs[0].outpoint)):
            yield coin
