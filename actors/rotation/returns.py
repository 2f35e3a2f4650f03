"""Sending a deposit back, less the fee, by the quickest way that its script allows."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, utxos
from arknode.actors.books.stranded import freed_deposit
from arknode.actors.rotation.forwards import in_round
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import Cause, FundsLocked, InvalidInput, NotFound, Refused
from arknode.messages.onchain import ONCHAIN, Order, Transact
from arknode.messages.rotation import FORWARDER, SCHEDULER, ReturnDeposit, Schedule
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, Board, Leave
from arknode.storage import coins
from arknode.storage.onchain import is_mature
from arknode.storage.rotation import RETURN_ADDRESSES, RETURNS

_UNBOARDABLE = (
    Cause.AMOUNT_TOO_LOW,
    Cause.AMOUNT_TOO_HIGH,
    Cause.DEPOSIT_EXPIRED,
    Cause.SIGNER_RETIRED,
)


def begin(turn: Turn, action: Action, request: ReturnDeposit) -> Action:
    utxo = _deposit(turn, action, request)
    utxos.reserve(turn.txn, utxo.outpoint, action.id)
    action = replace(action, owner=SCHEDULER, inputs=(utxo.outpoint,), origin=utxo.arrival)
    RETURNS.put(turn.txn, action.id)
    turn.tell(FORWARDER, Schedule())
    return ledger.record(turn, replace(action, amount=-utxo.amount))


def save_address(turn: Turn, movement: str, address: str) -> None:
    if ledger.get(turn.txn, movement).kind not in (Kind.DEPOSIT, Kind.RECEIVE):
        raise InvalidInput(f"movement {movement} is neither a deposit nor a received payment")
    RETURN_ADDRESSES.put(turn.txn, movement, address)


def go_on(turn: Turn) -> None:
    for id in RETURNS.keys(turn.txn):
        turn.cause, action = id, ledger.get(turn.txn, id)
        assert isinstance(action.request, ReturnDeposit)
        try:
            with turn.atomic():
                (_leave if action.parts else _send)(turn, action, action.request)
        except Refused as refusal:
            ledger.fail(turn, action, Problem.of(refusal))
        action = ledger.get(turn.txn, id)
        if action.status is not Status.PENDING or action.owner != SCHEDULER:
            RETURNS.delete(turn.txn, id)
    turn.cause = ""


def _deposit(turn: Turn, action: Action, request: ReturnDeposit) -> Utxo:
    utxo = coins.UTXOS.get(turn.txn, request.deposit)
    if utxo is None or not utxo.arrival:
        raise NotFound(f"the wallet has no deposit {request.deposit}")
    if utxo.holder not in ("", action.id):
        raise FundsLocked(f"deposit {utxo.outpoint} is held by operation {utxo.holder}")
    return utxo


def _send(turn: Turn, action: Action, request: ReturnDeposit) -> None:
    utxo = _deposit(turn, action, request)
    if utxo.block is None:
        ledger.park(turn, action.id, "the deposit to confirm")
    elif utxo.lock.purpose is Purpose.ONCHAIN or is_mature(turn.txn, utxo):
        order = Order(coins=(utxo.outpoint,), rest=request.destination)
        turn.call(ONCHAIN, Transact(replace(action, parked=""), order))
    else:
        try:
            _board(turn, action, utxo)
        except Refused as refusal:
            if refusal.code not in _UNBOARDABLE:
                raise
            ledger.park(turn, action.id, "the deposit's timelock to pass")


def _board(turn: Turn, action: Action, utxo: Utxo) -> None:
    """Before its timelock it moves only in a round, and no intent may both board and leave."""
    board = Action(turn.fresh_id(), Kind.BOARD, int(turn.now), WALLET, max_fee=action.max_fee)
    with turn.atomic():
        ledger.release(turn, action)
        in_round(turn, replace(board, origin=action.origin), Board((utxo.outpoint,)))
    waits = "the deposit to board, so that it can leave"
    ledger.record(turn, replace(action, parts=(board.id,), inputs=(), parked=waits))


def _leave(turn: Turn, action: Action, request: ReturnDeposit) -> None:
    board = ledger.get(turn.txn, action.parts[0])
    if board.status is Status.SUCCESSFUL:
        cap = None if action.max_fee is None else action.max_fee - board.fee
        leave = Leave(request.destination, board.outputs, merge=True)
        in_round(turn, replace(action, owner=WALLET, max_fee=cap, parked=""), leave)
    elif board.status is not Status.PENDING:
        raise (board.problem or Problem(Cause.CANCELLED, "its boarding was cancelled")).refusal()
    elif utxo := freed_deposit(turn.txn, request.deposit):
        utxos.reserve(turn.txn, utxo.outpoint, action.id)
        _send(
            turn, ledger.record(turn, replace(action, parts=(), inputs=(utxo.outpoint,))), request
        )
