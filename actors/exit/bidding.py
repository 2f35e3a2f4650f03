"""Paying for one transaction through its anchor: a first child, a dearer one, or the same again."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.books.addresses import give_out
from arknode.actors.effects.chain_reading import no_fee_rate
from arknode.actors.exit import fees
from arknode.actors.exit.schedule import Due, fellow_checkpoints
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import Cause, FeeTooHigh, Refused
from arknode.messages.exit import Child, Spend, Standing, Step
from arknode.protocol.errors import ProtocolError
from arknode.protocol.exit import Paid, anchor_of, fee_child
from arknode.protocol.onchain import Coin, Draft
from arknode.protocol.tx import Tx, TxOut, total
from arknode.storage.actions import OPEN
from arknode.storage.exits import FEE_COINS, STEPS
from arknode.storage.onchain import fee_funds
from arknode.storage.txn import View

PATIENCE = 3
"""Blocks after which an urgent package that pays the estimate is taken to pay too little."""
ESCALATION = 1.5
MAX_GUESS = 8


def bid(turn: Turn, due: Due, rate: float, height: int, policy: Policy) -> Child | None:
    """The child to broadcast, stored and with its coins reserved; None if one is out that will do.

    Raises `Refused` if a child is needed and cannot be made. A `rate` of zero is none: then
    a stored child is still sent, and an urgent one is still raised.
    """
    txid = due.tx.txid
    step = STEPS.get(turn.txn, txid) or Step(Standing(txid, anchor_of(due.tx)))
    if step.booked:  # Reorged, with its change spent since: no other child would do.
        return None if step.own_child else step.child(step.booked)
    if step.children and not OPEN.has(turn.txn, step.payer):
        step = replace(step, payer=due.jobs[0].action)
        STEPS.put(turn.txn, txid, step)
    last = step.children[-1] if step.children else None
    if last and not all(fees.is_usable(turn.txn, coin.outpoint, txid) for coin in last.coins):
        last = None
    out = step.own_child.spend.draft if step.own_child else step.standing.foreign
    if last and due.urgent and height >= max(last.spend.height, step.offered_at) + PATIENCE:
        rate = max(rate, _escalated(step, _rate(due, last.spend.draft), rate))
    if last and last.spend.height == height:  # It was made for this block, and for a reason.
        rate = max(rate, _rate(due, last.spend.draft))
    rate = min(rate, policy.max_fee_rate)
    if out and _rate(due, out) >= rate:
        return None
    if (
        last
        and _rate(due, last.spend.draft) >= rate
        and (not out or last.spend.draft.fee > out.fee)
    ):
        return last
    if not rate:
        raise no_fee_rate()
    try:
        return _make_child(turn, due, step, rate, height, out)
    except Refused:
        if last and not out:
            return last  # Too cheap is better than not there.
        raise


def _rate(due: Due, child: Draft | Paid) -> float:
    return child.fee / (due.tx.vsize + child.vsize)


def _escalated(step: Step, paid: float, estimate: float) -> float:
    """Only a package that miners have passed over proves the estimate wrong."""
    if step.own_child:
        return paid * ESCALATION
    # A refusal may have nothing to do with the fee, and must not drive it up without end.
    return min(paid * ESCALATION, estimate * MAX_GUESS) if step.refusal else estimate


def _make_child(
    turn: Turn, due: Due, step: Step, rate: float, height: int, out: Draft | Paid | None
) -> Child:
    txn, txid = turn.txn, due.tx.txid
    every = fee_funds(txn)
    usable = {utxo.outpoint: utxo for utxo in every if fees.is_usable(txn, utxo.outpoint, txid)}
    own = [utxo for utxo in usable.values() if FEE_COINS.has(txn, utxo.outpoint)]
    change = give_out(turn, Purpose.ONCHAIN).lock
    try:
        try:  # A replacement leaves the other coins to the other steps if it can.
            draft = fee_child(due.tx, map(_coin, own), change.script, rate, out)
        except ProtocolError:
            draft = fee_child(due.tx, map(_coin, usable.values()), change.script, rate, out)
    except ProtocolError as error:
        code = Cause.FEE_COIN_BUSY if len(usable) < len(every) else error.code
        raise Refused(f"cannot pay for {txid}: {error}", code) from error
    _check_worth(txn, due, draft.fee)
    coins = tuple(usable[coin.outpoint] for coin in draft.coins[1:])
    keys = tuple((_coin(utxo).keys[0], utxo.lock.key) for utxo in coins)
    child = Child(Spend(draft.tx.txid, draft, keys, height), coins, change)
    others = tuple(old for old in step.children if old.spend.txid != child.spend.txid)
    # A quote gives a shared ancestor to the largest coin, so that one's fee cap has room for it.
    payer = step.payer or min(due.jobs, key=lambda job: (-job.amount, job.outpoint)).action
    step = replace(step, children=(*others, child), payer=payer)
    STEPS.put(txn, txid, step)
    ledger.claim(turn, [fees.change_of(child)])
    fees.hold(turn, step)
    return child


def _coin(utxo: Utxo) -> Coin:
    return Coin(utxo.outpoint, TxOut(utxo.amount, utxo.lock.script))


def _check_worth(view: View, due: Due, fee: int) -> None:
    """The caller's cap gives way only where keeping to it could lose the coin."""
    # A payment needs every one of its checkpoints, however little that holds.
    payments = (Tx.parse(job.presigned) for job in due.jobs if fellow_checkpoints(view, job))
    value = max([sum(job.amount for job in due.jobs), *(total(tx.outputs) for tx in payments)])
    if fee >= value:
        raise FeeTooHigh(f"publishing {due.tx.txid} would cost {fee} sat, to recover {value}")
    if not due.urgent and all(
        job.max_fee is not None and job.paid + fee > job.max_fee for job in due.jobs
    ):
        raise FeeTooHigh(
            f"publishing {due.tx.txid} would cost {fee} sat and pass the exit's fee cap: "
            "wait for fees to fall, or repeat the exit with a higher cap"
        )
