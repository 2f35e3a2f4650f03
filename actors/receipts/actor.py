"""Receipts: books each arrival once its commitments are in blocks, and follows it until settled."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.actors.books import addresses, ledger
from arknode.actors.books.ancestry import place_commitment
from arknode.actors.books.holdings import awaits_commitment, receipt_id
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.receipts import backfill, following
from arknode.actors.receipts.judging import judge
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Finality, Resume, Status
from arknode.messages.codec import Record
from arknode.messages.coins import Purpose
from arknode.messages.frozen import replace
from arknode.messages.receipts import SETTLER, Arrived, Backfill, Carrier, Judge, Settle
from arknode.messages.runtime import Problem, Started
from arknode.messages.scanner import Fate, TxNews
from arknode.messages.vtxo import MANAGER, RECEIPTS, Amend, Fatal, Recount
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import ACTIONS, owned_by
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.txn import View

OWNERS = (RECEIPTS, MANAGER)
"""Release 0.1.0 filed its receipts, and their watches, under the manager."""


class Receipts(PolicyActor):
    kind = RECEIPTS
    rank = Rank.KEEPER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> None:
        match message:
            case Arrived(receipt):
                if awaits_commitment(turn.txn, receipt):
                    ledger.revive(turn, replace(receipt, finality=Finality.UNCONFIRMED))
                else:
                    self._finish(turn, receipt)
            case Judge(receipts, carriers, due):
                turn.cause = ""
                waited = following.due(turn.txn, turn.now) if due else ()
                self._follow(turn, receipts, (*carriers, *waited))
            case TxNews():
                _commitment_moved(turn, message)
                # Found from the receipts, as an operation that held a coin may have spent it.
                for receipt in _pending(turn.txn):
                    if not awaits_commitment(turn.txn, receipt):
                        self._finish(turn, receipt)
                if message.fate is Fate.DEAD:
                    _void(turn, message)
                    self._follow(turn, (), following.void(turn.txn, message.txid))
                turn.tell(RECEIPTS, Judge(due=True))  # After a round has had the same news.
            case Started() | Backfill():
                self._follow(turn, backfill.step(turn), ())
            case Resume():
                pass  # They wait for the scanner, which forgets nothing.
            case _:
                raise Unexpected(message)

    def _finish(self, turn: Turn, receipt: Action) -> None:
        """Judged first, so that its `received` event says how final it is."""
        judged = judge(turn.txn, receipt.outputs[0], Carrier(), turn.now, self._policy)
        finality = judged.finality if judged else Finality.SETTLED
        ledger.finish(turn, replace(receipt, finality=finality))
        self._follow(turn, [receipt.id], ())

    def _follow(self, turn: Turn, ids: Iterable[str], carriers: Iterable[Outpoint]) -> None:
        found = (ledger.get(turn.txn, id) for id in ids)
        receipts = [each for each in found if each.is_receipt and each.status is Status.SUCCESSFUL]
        started = [following.start(turn.txn, receipt) for receipt in receipts]
        following.follow(turn, (*started, *carriers), self._policy)
        for receipt, at in zip(receipts, started, strict=True):
            if lock := backfill.lock_of(turn.txn, at):
                addresses.note_paid(turn.txn, lock)
                if receipt.finality and self._is_wanted_in_batch(receipt, lock.purpose):
                    turn.tell(SETTLER, Settle(at, receipt.amount))

    def _is_wanted_in_batch(self, receipt: Action, purpose: Purpose) -> bool:
        if purpose is Purpose.VTXO:
            is_large = 0 < self._policy.settle_above < receipt.amount
            return is_large and receipt.finality is Finality.PRECONFIRMED
        return purpose is Purpose.BOARDING and self._policy.auto_board


def _pending(view: View) -> list[Action]:
    return [receipt for owner in OWNERS for receipt in owned_by(view, owner)]


def _commitment_moved(turn: Turn, news: TxNews) -> None:
    txn = turn.txn
    known = COMMITMENTS.get(txn, news.txid)
    if known is None:
        return
    if place_commitment(txn, news.txid, news.block):
        turn.tell(MANAGER, Recount(news.txid))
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
    ledger.funds_moved(turn)


def _void(turn: Turn, news: TxNews) -> None:
    reason = f"{news.rival} took an input of commitment {news.txid}, which can never confirm"
    for receipt in _pending(turn.txn):
        coin = coins.VTXOS.get(turn.txn, outpoint := receipt.outputs[0])
        if coin and news.txid in coin.vtxo.commitments:
            ledger.relay(turn, [outpoint], Fatal(reason))
            if not coins.VTXOS.has(turn.txn, outpoint):  # An exit keeps its coin.
                ledger.fail(turn, receipt, Problem("commitment_dead", reason))
