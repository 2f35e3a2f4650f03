"""Boarding an amount: the on-chain wallet pays the boarding address, and that deposit boards."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import addresses, ledger
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of
from arknode.actors.wallet import deposits
from arknode.actors.wallet.packaging import check_cap, composer_for
from arknode.messages.actions import Action, Kind, OperationEnded, Payment, Status
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import Cause, InsufficientFunds
from arknode.messages.onchain import ONCHAIN, Order, SpendOnchain
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, Begin, Board, BoardAmount, Returned
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import owned_by
from arknode.storage.coins import UTXOS
from arknode.storage.wallet import IDENTITY


def begin(turn: Turn, action: Action, request: BoardAmount, policy: Policy) -> Action:
    """Whatever would keep the deposit from boarding is refused before it is made."""
    lock = addresses.give_out(turn, Purpose.BOARDING).lock
    deposit = Utxo(Outpoint.of("00" * 32, 0), request.amount, lock, None)
    if problem := deposits.beyond_limits(turn.txn, request.amount, f"{request.amount} sat"):
        raise problem.error()
    script = addresses.give_out(turn, Purpose.VTXO).lock.script
    swap = composer_for(turn, action).swap([deposit], script)
    spare = check_cap(action, swap.fee, [swap], policy)
    paid = Payment(address_of(lock, IDENTITY.need(turn.txn).network), lock.script, request.amount)
    spend = SpendOnchain(Order(payments=(paid,), fee_rate=request.fee_rate), request.estimate)
    funding = Action(turn.fresh_id(), Kind.SPEND_ONCHAIN, action.created_at, WALLET, request=spend)
    funding = replace(funding, max_fee=None if action.max_fee is None else spare)
    try:
        funding = turn.call_for(ONCHAIN, Begin(funding), Action)
    except InsufficientFunds as short:
        hint = "an amount boards from the on-chain wallet, and a deposit only boards whole"
        raise InsufficientFunds(f"{short.message}; {hint}") from None
    ledger.notify_at_end(turn, funding.id)
    cap = None if action.max_fee is None else action.max_fee - funding.fee
    action = replace(action, parts=(funding.id,), fee=swap.fee, amount=-swap.fee, max_fee=cap)
    return ledger.record(turn, replace(action, parked="its deposit to confirm"))


def go_on(turn: Turn, funded: OperationEnded) -> None:
    """From here on it is the boarding of one deposit."""
    for action in owned_by(turn.txn, WALLET):
        if not (isinstance(action.request, BoardAmount) and funded.id in action.parts):
            continue
        held = (UTXOS.get(turn.txn, at) for at in ledger.get(turn.txn, funded.id).outputs)
        free = [u for u in held if u and u.lock.purpose is Purpose.BOARDING and not u.holder]
        if funded.status is not Status.SUCCESSFUL:
            problem = funded.problem or Problem(Cause.CANCELLED, "its deposit was cancelled")
            ledger.fail(turn, action, problem)
        elif not free:
            ledger.cancel(turn, replace(action, note="another operation has taken its deposit"))
        else:
            deposits.board_later(turn, replace(action, request=Board((free[0].outpoint,))), free)
            turn.tell(WALLET, Returned(action.id, None, retry=True))
