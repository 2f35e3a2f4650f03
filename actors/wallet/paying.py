"""Payments, out of round and in round: checking them, choosing coins, and waiting for change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from arknode.actors import ledger, scripts, selection, transfers, weights
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet.compose import Composer, Swap
from arknode.actors.wallet.packaging import composer_for, register
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.coins import Purpose, Vtxo
from arknode.messages.errors import FundsLocked, InsufficientFunds, InvalidInput, Refused
from arknode.messages.round import Input, Output
from arknode.messages.transfer import Plan, Session, Step
from arknode.messages.vtxo import ReserveSpend
from arknode.messages.wallet import WALLET, QueueStalled, Route, Send
from arknode.protocol.fees import FeePrograms
from arknode.protocol.offchain import MAX_CHECKPOINTS, checkpoint_delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import MAX_MONEY
from arknode.storage import coins
from arknode.storage.actions import OPEN
from arknode.storage.balance import BALANCE, SHELVES, Shelf

QUEUE_TIMER = "queue"


def send(turn: Turn, action: Action, request: Send, policy: Policy) -> Action:
    """Start the payment, or queue it behind the change that it needs."""
    action = replace(action, payments=request.payments)
    try:
        with turn.atomic():
            return _start(turn, action, request, policy)
    except Refused as refusal:
        short = isinstance(refusal, InsufficientFunds) or refusal.code == "change_too_small"
        if not short or request.vtxos:
            raise
        amount = sum(payment.amount for payment in request.payments)
        missing = max(1, amount - BALANCE.get(turn.txn, "spendable"))
        if request.route is not Route.PREPARED and _comes_back(turn, missing):
            if not turn.has_timer(QUEUE_TIMER):
                turn.set_timer(QUEUE_TIMER, policy.change_wait_seconds, QueueStalled())
            return ledger.save(
                turn, replace(action, owner=WALLET, stage=Stage.QUEUED, amount=-amount)
            )
        pending = BALANCE.get(turn.txn, "pending")
        if isinstance(refusal, InsufficientFunds) and pending >= missing:
            raise FundsLocked(f"{refusal.message}; {pending} sat is pending") from None
        raise


def _comes_back(turn: Turn, missing: int) -> bool:
    """Whether that much is about to return, as change or from a refresh that nobody asked for."""
    for _, amount in SHELVES.items(turn.txn, f"{Shelf.ASKING} "):
        if (missing := missing - int(amount)) <= 0:
            return True
    for id, owner in OPEN.items(turn.txn):
        other = None if owner == WALLET else ledger.get(turn.txn, id)
        if other and other.kind is Kind.SEND and other.stage is not Stage.PREPARED:
            missing -= other.change
        elif other and other.kind is Kind.REFRESH and other.automatic:
            held = (coins.VTXOS.get(turn.txn, outpoint) for outpoint in other.inputs)
            missing -= sum(coin.vtxo.amount for coin in held if coin) - other.fee
        if missing <= 0:
            return True
    return False


def _start(turn: Turn, action: Action, request: Send, policy: Policy) -> Action:
    composer, in_round = composer_for(turn), request.route is Route.IN_ROUND
    named = _named(turn, action, request.vtxos) if request.vtxos else None
    limit = min(policy.max_inputs, composer.max_inputs() if in_round else MAX_CHECKPOINTS)
    if request.everything:
        swap = _everything(turn, composer, request, named, limit)
    else:
        swap = _exact(turn, composer, request, named, limit)
    if not weights.fits(len(swap.coins), swap.outputs, composer.terms.max_weight):
        message = f"{len(swap.coins)} coins and {len(swap.outputs)} outputs are too many at once"
        raise Refused(f"{message}: split the payment", "too_large")
    if in_round:
        return register(turn, action, [swap], {}, policy)
    terms = composer.terms
    delay = checkpoint_delay(terms.checkpoint_script, terms.forfeit_key)
    if delay.approx_seconds < policy.checkpoint_floor(terms.network):
        message = f"the operator could take a payment's checkpoint after only {delay}"
        raise Refused(message, "unsafe_checkpoint_delay")
    inputs = tuple(Input(coin.outpoint, coin.amount, coin.lock) for coin in swap.coins)
    if request.everything:
        action = replace(action, payments=(replace(request.payments[0], amount=swap.value),))
    step = Step.PREPARED if request.route is Route.PREPARED else Step.SUBMITTING
    plan = Plan(inputs, swap.outputs, terms.checkpoint_script)
    return transfers.open_transfer(turn, action, Session(action.id, plan, step))


def _named(turn: Turn, action: Action, outpoints: Sequence[Outpoint]) -> list[Vtxo]:
    if len(set(outpoints)) != len(outpoints):
        raise InvalidInput("the same VTXO is named twice")
    with turn.atomic(keep=False):
        ledger.relay(turn, outpoints, ReserveSpend(action.id))
    vtxos = [coins.VTXOS.need(turn.txn, outpoint).vtxo for outpoint in outpoints]
    for vtxo in (vtxo for vtxo in vtxos if vtxo.unconfirmed or vtxo.dispute):
        raise FundsLocked(f"VTXO {vtxo.outpoint} is held: {vtxo.dispute or 'it is unconfirmed'}")
    return vtxos


def _everything(
    turn: Turn, composer: Composer, request: Send, named: list[Vtxo] | None, limit: int
) -> Swap:
    if len(request.payments) != 1:
        raise InvalidInput("everything can be sent to only one recipient")
    vtxos = named or list(islice(selection.spendable(turn.txn, turn.now), limit + 1))
    if not vtxos:
        raise InsufficientFunds("the wallet has nothing spendable")
    if len(vtxos) > limit:
        message = f"one payment takes at most {limit} coins: merge some with a refresh"
        raise Refused(message, "too_many_inputs")
    if request.route is not Route.IN_ROUND:
        composer = replace(composer, terms=replace(composer.terms, fees=FeePrograms()))
    return composer.swap(vtxos, request.payments[0].script, request.onchain, payment=True)


def _exact(
    turn: Turn, composer: Composer, request: Send, named: list[Vtxo] | None, limit: int
) -> Swap:
    paid = tuple(
        Output(payment.amount, payment.script, request.onchain, piece=index, payment=True)
        for index, payment in enumerate(request.payments)
    )
    amount = _checked_total(composer, paid)
    script = scripts.give_out(turn, Purpose.VTXO).lock.script

    def outputs(change: int) -> tuple[Output, ...]:
        return paid + (composer.pieces(Output(change, script, piece=len(paid))) if change else ())

    def fee(vtxos: Sequence[Vtxo], change: int) -> int:
        return composer.fee(vtxos, outputs(change)) if request.route is Route.IN_ROUND else 0

    least = composer.limits(script, onchain=False)[0]
    if named is None:
        chosen = selection.select(
            selection.spendable(turn.txn, turn.now), amount, least, limit, fee
        )
    elif len(named) > limit:
        raise Refused(f"one payment takes at most {limit} coins", "too_many_inputs")
    elif covered := selection.cover(named, amount, least, fee):
        chosen = covered
    else:
        raise selection.shortfall(named, amount, least, fee)
    return Swap(chosen.coins, outputs(chosen.change))


def _checked_total(composer: Composer, outputs: Sequence[Output]) -> int:
    total = sum(output.amount for output in outputs)
    if not outputs or total > MAX_MONEY:
        raise InvalidInput("a payment needs a recipient, and no more bitcoin than exists")
    for output in outputs:
        least, most = composer.limits(output.script, output.onchain)
        if output.amount < least:
            message = f"{output.amount} sat is below the smallest payment allowed, {least} sat"
            raise InvalidInput(message, "amount_too_low")
        if most is not None and output.amount > most:
            message = f"{output.amount} sat is above the operator's limit of {most} sat"
            raise InvalidInput(message, "amount_too_high")
    return total
