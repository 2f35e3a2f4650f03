"""Giving the receipts that an older release stored their address, and following them too."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of
from arknode.messages.actions import Action, Finality, Status
from arknode.messages.coins import Lock
from arknode.messages.receipts import Backfill
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS, HISTORY
from arknode.storage.coins import ENDED_UTXOS, UTXOS, find_coin
from arknode.storage.receipts import BACKFILL
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import IDENTITY

STEP = 200


def step(turn: Turn) -> list[str]:
    """The next receipts to follow, oldest first."""
    txn = turn.txn
    if BACKFILL.has(txn, "done"):
        return []
    rows = list(islice(HISTORY.items(txn, start=ordinal(BACKFILL.get(txn, "next"))), STEP))
    if len(rows) < STEP:
        BACKFILL.put(txn, "done", 1)
    else:
        BACKFILL.put(txn, "next", int(rows[-1][0], 16) + 1)
        turn.set_timer("backfill", 0, Backfill())
    actions = (ACTIONS.need(txn, id) for _, id in rows)
    old = [each for each in actions if each.is_receipt and each.outputs and not each.finality]
    for receipt in old:
        ledger.annotate(turn, _completed(txn, receipt))
    return [receipt.id for receipt in old]


def lock_of(view: View, outpoint: Outpoint) -> Lock | None:
    coin = find_coin(view, outpoint)
    held = coin.vtxo if coin else UTXOS.get(view, outpoint) or ENDED_UTXOS.get(view, outpoint)
    return held.lock if held else None


def _completed(view: View, receipt: Action) -> Action:
    lock = None if receipt.request else lock_of(view, receipt.outputs[0])  # A claim's is change.
    known = {Status.PENDING: Finality.UNCONFIRMED, Status.FAILED: Finality.LOST}
    return replace(
        receipt,
        address=address_of(lock, IDENTITY.need(view).network) if lock else receipt.address,
        paid_at=receipt.paid_at or receipt.created_at,
        finality=known.get(receipt.status, Finality.NONE),
    )
