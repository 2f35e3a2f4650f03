"""Receipts: holds the coins under a commitment while it is in no block, and books their arrival."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.books.ancestry import place_commitment
from arknode.actors.books.holdings import awaits_commitment, receipt_id
from arknode.actors.flow import Rank
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Resume
from arknode.messages.codec import Record
from arknode.messages.runtime import Problem, Started
from arknode.messages.scanner import Fate, TxNews
from arknode.messages.vtxo import MANAGER, RECEIPTS, Amend, Fatal
from arknode.storage import coins
from arknode.storage.actions import ACTIONS, owned_by
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.txn import View

OWNERS = (RECEIPTS, MANAGER)
"""Release 0.1.0 filed its receipts, and their watches, under the manager."""


class Receipts(DurableActor):
    kind = RECEIPTS
    rank = Rank.KEEPER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> None:
        match message:
            case TxNews():
                _commitment_moved(turn, message)
                if message.fate is Fate.DEAD:
                    _void(turn, message)
            case Started() | Resume():
                pass  # They wait for the scanner, which forgets nothing.
            case _:
                raise Unexpected(message)


def _pending(view: View) -> list[Action]:
    return [receipt for owner in OWNERS for receipt in owned_by(view, owner)]


def _commitment_moved(turn: Turn, news: TxNews) -> None:
    txn = turn.txn
    known = COMMITMENTS.get(txn, news.txid)
    if known is None:
        return
    place_commitment(txn, news.txid, news.block)
    if news.block is None and known.block is None:
        return
    for key in coins.UNCONFIRMED.keys(txn) if news.block else coins.VTXOS.keys(txn):
        vtxo = coins.VTXOS.need(txn, key).vtxo
        if news.txid not in vtxo.commitments:
            continue
        unconfirmed = any(COMMITMENTS.need(txn, id).block is None for id in vtxo.commitments)
        ledger.relay(turn, [vtxo.outpoint], Amend(unconfirmed=unconfirmed))
        if unconfirmed and (receipt := ACTIONS.get(txn, receipt_id(vtxo.outpoint))):
            ledger.reopen(turn, receipt, "its commitment to confirm")
    # Found from the receipts, since an operation that already held a coin may have spent it.
    for receipt in _pending(txn):
        if not awaits_commitment(txn, receipt):
            ledger.finish(turn, receipt)
    ledger.funds_moved(turn)


def _void(turn: Turn, news: TxNews) -> None:
    reason = f"{news.rival} took an input of commitment {news.txid}, which can never confirm"
    for receipt in _pending(turn.txn):
        coin = coins.VTXOS.get(turn.txn, outpoint := receipt.outputs[0])
        if coin and news.txid in coin.vtxo.commitments:
            ledger.relay(turn, [outpoint], Fatal(reason))
            if not coins.VTXOS.has(turn.txn, outpoint):  # An exit keeps its coin.
                ledger.fail(turn, receipt, Problem("commitment_dead", reason))
