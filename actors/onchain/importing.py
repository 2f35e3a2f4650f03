"""Coins under a foreign key: stored with the signed transaction that moves them, and then moved.

The key itself never reaches the node, so that transaction is what makes the coins ours.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, utxos
from arknode.actors.onchain import planning, sending, starting
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.coins import Lock, Purpose, Utxo
from arknode.messages.errors import InvalidInput, Refused
from arknode.messages.onchain import (
    FOREIGN,
    ONCHAIN,
    ImportCoins,
    MoveImported,
    Order,
    Phase,
    Spend,
)
from arknode.protocol.tx import Tx, total
from arknode.storage import coins


def store(turn: Turn, action: Action, request: ImportCoins, policy: Policy) -> Action:
    txn, tx = turn.txn, Tx.parse(request.raw)
    outpoints = tuple(coin.outpoint for coin in request.coins)
    if any(coins.UTXOS.has(txn, at) or coins.ENDED_UTXOS.has(txn, at) for at in outpoints):
        raise Refused("the coins under this key are already imported", "already_imported")
    owns = [find_own(txn, output.script) for output in tx.outputs]
    if outpoints != tuple(txin.outpoint for txin in tx.inputs) or not all(
        own and own.lock.purpose is Purpose.ONCHAIN for own in owns
    ):
        raise InvalidInput("the transaction does not bring these coins to the on-chain wallet")
    amount = sum(coin.amount for coin in request.coins)
    fee = amount - total(tx.outputs)
    planning.check_rate(fee // tx.vsize, policy)
    planning.check_fee(action, Order(fee_rate=request.fee_rate), fee, amount, policy)
    for coin in request.coins:
        lock = Lock(Purpose.ONCHAIN, coin.script, FOREIGN, b"")
        utxos.add(txn, Utxo(coin.outpoint, coin.amount, lock, coin.block, action.id))
    turn.tell(ONCHAIN, MoveImported(action.id))
    action = replace(action, owner=ONCHAIN, stage=Stage.SUBMITTED, amount=amount, outputs=outpoints)
    return ledger.record(turn, action)


def move(turn: Turn, action: Action) -> None:
    """The import succeeds with this second action: until then others can spend the coins too."""
    request = action.request
    assert isinstance(request, ImportCoins)
    sweep = Action(turn.fresh_id(), Kind.SWEEP, int(turn.now), label=action.label)
    ledger.record(turn, replace(action, parts=(sweep.id,), request=None))
    imported = [coins.UTXOS.need(turn.txn, outpoint) for outpoint in action.outputs]
    spend = Spend(sweep.id, Order(coins=action.outputs), Phase.SIGNING, batched=(action.id,))
    spend = starting.fix(turn, sweep, spend, Tx.parse(request.raw), imported)
    sending.signed(turn, spend, request.raw)
