"""Taking an order: locking its coins, fixing its transaction, and asking for signatures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors import scripts
from arknode.actors.books import addresses, ledger, watches
from arknode.actors.books.utxos import hand_over
from arknode.actors.effects.chain_reading import no_fee_rate
from arknode.actors.onchain import books, planning, reserve
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage, Status
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import Refused
from arknode.messages.onchain import (
    ONCHAIN,
    EstimateFee,
    Order,
    Phase,
    Sign,
    Spend,
    SpendOnchain,
    Sweep,
    Transact,
)
from arknode.messages.scanner import Eventuality
from arknode.protocol.tx import Tx, total
from arknode.storage.actions import ACTIONS
from arknode.storage.onchain import put_spend, spend_with_version


def begin(turn: Turn, action: Action, request: SpendOnchain, policy: Policy) -> Action:
    """The fee is known, and every refusal made, before anything is locked."""
    order = request.order
    rate = request.estimate if order.fee_rate is None else order.fee_rate
    if rate is None:
        raise no_fee_rate()
    planning.check_rate(rate, policy)
    sweeps = isinstance(request, Sweep)
    if (sweeps or order.rest) and not order.coins:
        purposes = [Purpose.BOARDING] * sweeps + [Purpose.ONCHAIN] * bool(order.rest)
        taken, left = planning.everything(turn.txn, order, purposes, rate)
        order = replace(order, coins=tuple(utxo.outpoint for utxo in taken))
        action = replace(action, skipped=left)
    if sweeps and not order.rest:
        order = replace(order, rest=addresses.to_onchain_wallet(turn))
    return build(turn, action, Spend(action.id, order, Phase.PRICING), rate, policy)


def transact(turn: Turn, message: Transact, policy: Policy) -> Action:
    action, order = message.action, message.order
    for id in (action.id, *message.batched):
        known = ACTIONS.get(turn.txn, id)
        if known and (known.status is not Status.PENDING or known.owner == ONCHAIN):
            raise Refused(f"operation {id} has ended, or has its transaction already", "too_late")
    for id in message.batched:  # Too late to cancel one without the others.
        each = ledger.get(turn.txn, id)
        ledger.record(turn, replace(each, owner=ONCHAIN, stage=Stage.SUBMITTED, parked=""))
    spend = Spend(action.id, order, Phase.PRICING, batched=message.batched, notify=message.notify)
    if order.fee_rate is not None:
        return build(turn, action, spend, order.fee_rate, policy)
    action = _lock(turn, action, planning.named(turn.txn, order, action.id))
    put_spend(turn.txn, spend)
    turn.effect(EstimateFee())
    return action


def build(turn: Turn, action: Action, spend: Spend, rate: float, policy: Policy) -> Action:
    order = spend.order
    planning.check_rate(rate, policy)
    draft, utxos = planning.draft(turn, order, action.id, rate)
    if action.automatic and any(utxo.lock.purpose is Purpose.ONCHAIN for utxo in utxos):
        planning.spare_exits(turn.txn, utxos)
    if action.kind is not Kind.RETURN:  # That coin is its sender's, and goes back whole.
        draft, note = reserve.spare(turn, order, draft, rate, policy)
        action = replace(action, note=note or action.note)
    action = with_payments(action, order, draft.tx)
    paid = sum(each.amount for each in action.payments)
    planning.check_fee(action, order, draft.fee, paid, policy)
    turn.effect(Sign(fix(turn, action, spend, draft.tx, utxos)))
    return ledger.get(turn.txn, action.id)


def with_payments(action: Action, order: Order, tx: Tx) -> Action:
    payments = (replace(order.rest, amount=tx.outputs[0].amount),) if order.rest else order.payments
    return replace(action, payments=payments, change=total(tx.outputs[len(payments) :]))


def fix(turn: Turn, action: Action, spend: Spend, tx: Tx, utxos: Sequence[Utxo]) -> Spend:
    """From here on the txid is known, so the scanner watches for it and for its rivals."""
    twin = spend_with_version(turn.txn, tx.txid)
    if twin and twin.action != spend.action:  # The same transaction, given up earlier.
        books.forget(turn, twin)
    own = tuple(
        Utxo(tx.outpoint(vout), output.amount, found.lock, None)
        for vout, output in enumerate(tx.outputs)
        if (found := scripts.find_own(turn.txn, output.script))
        and found.lock.purpose is not Purpose.VTXO
        and not found.label  # That is a customer's, so it is booked as a deposit.
    )
    ledger.claim(turn, (utxo.outpoint for utxo in own))
    spent = sum(utxo.amount for utxo in utxos)
    batched = [ledger.get(turn.txn, id) for id in spend.batched]
    booked = sum(each.amount for each in batched if each.kind is not Kind.IMPORT)
    action = replace(
        action,
        amount=sum(utxo.amount for utxo in own) - spent - booked,
        fee=spent - total(tx.outputs),
        outputs=tuple(map(tx.outpoint, range(len(tx.outputs)))),
        txid=tx.txid,
    )
    action = _lock(turn, action, utxos)
    raw = tx.serialize(witness=False)
    spend = replace(spend, phase=Phase.SIGNING, coins=tuple(utxos), raw=raw, txid=tx.txid, own=own)
    put_spend(turn.txn, spend)
    watches.file(turn, Eventuality(tx.txid, ONCHAIN, action.inputs))
    return spend


def _lock(turn: Turn, action: Action, utxos: Sequence[Utxo]) -> Action:
    inputs = tuple(utxo.outpoint for utxo in utxos)
    for outpoint in inputs:
        hand_over(turn.txn, outpoint, action.id)
    stage = Stage.LOCKED if action.stage is Stage.QUEUED else action.stage
    return ledger.record(
        turn, replace(action, owner=ONCHAIN, stage=stage, inputs=inputs, parked="")
    )
