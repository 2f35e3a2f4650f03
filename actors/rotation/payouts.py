"""Queued on-chain payments, and the transactions that pay many of them at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.coins import Purpose
from arknode.messages.errors import InsufficientFunds, Refused
from arknode.messages.onchain import ONCHAIN, Order, Transact
from arknode.messages.rotation import SCHEDULER
from arknode.messages.runtime import Problem
from arknode.protocol.onchain import check_dust
from arknode.storage.actions import ACTIONS
from arknode.storage.coins import UTXOS
from arknode.storage.rotation import PAYOUTS
from arknode.storage.txn import View, ordinal

PER_TRANSACTION = 250
_NEXT_BATCH = "the next batch of payouts"


def queue(turn: Turn, action: Action, payment: Payment) -> Action:
    txn = turn.txn
    with ledger.refusing():
        check_dust(payment.amount, payment.script)
    held = _available(txn)
    promised = sum(int(amount) for _, amount in PAYOUTS.items(txn))
    if payment.amount + promised >= held:
        queued = f", of which {promised} is queued already" if promised else ""
        message = f"cannot pay {payment.amount} sat and a fee out of {held} on chain{queued}"
        raise InsufficientFunds(message)
    waiting = replace(action, owner=SCHEDULER, amount=-payment.amount, payments=(payment,))
    action = ledger.record(turn, replace(waiting, parked=_NEXT_BATCH))
    PAYOUTS.put(txn, _key(action), str(payment.amount))
    return action


def withdraw(turn: Turn, action: Action) -> None:
    PAYOUTS.delete(turn.txn, _key(action))


def drain(turn: Turn, rate: float, policy: Policy) -> None:
    """First come, first served. What the wallet cannot pay yet stays queued, and says why."""
    size = PER_TRANSACTION
    while batch := _first(turn, size):
        try:
            _pay(turn, batch, rate, policy)
        except Refused as refusal:
            if len(batch) == 1:
                for waiting in _first(turn, PER_TRANSACTION):
                    ledger.park(turn, waiting.id, _NEXT_BATCH, Problem.of(refusal))
                return
            size = len(batch) // 2
        finally:
            turn.cause = ""


def _available(view: View) -> int:
    """The free on-chain coins, and the change that will come of the others."""
    wallet = [utxo for utxo in UTXOS.values(view) if utxo.lock.purpose is Purpose.ONCHAIN]
    holders = (ACTIONS.get(view, id) for id in {utxo.holder for utxo in wallet if utxo.holder})
    change = sum(holder.change for holder in holders if holder)
    return change + sum(utxo.amount for utxo in wallet if not utxo.holder)


def _key(action: Action) -> str:
    return f"{ordinal(action.seq)} {action.id}"


def _first(turn: Turn, count: int) -> list[Action]:
    keys = islice(PAYOUTS.keys(turn.txn), count)
    return [ledger.get(turn.txn, key.partition(" ")[2]) for key in keys]


def _pay(turn: Turn, batch: Sequence[Action], rate: float, policy: Policy) -> None:
    payments = tuple(action.payments[0] for action in batch)
    carrier = Action(
        turn.fresh_id(),
        Kind.SPEND_ONCHAIN,
        int(turn.now),
        automatic=True,
        max_fee=sum(policy.fee_cap(payment.amount) for payment in payments),
        note=f"the fee of {len(batch)} payout(s)",
    )
    turn.cause, batched = carrier.id, tuple(action.id for action in batch)
    turn.call(ONCHAIN, Transact(carrier, Order(payments, fee_rate=rate), batched))
    for action in batch:
        withdraw(turn, action)
