"""What each ending of an offboard does to its coins and its movement."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage, Status
from arknode.messages.coins import Coin, UnilateralExit
from arknode.messages.disputes import NO_DISPUTE, Dispute
from arknode.messages.offboard import Checkpoint, Phase
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import (
    Amend,
    ForfeitConfirmed,
    ForfeitRequest,
    ForfeitUndone,
    Release,
    SpentElsewhere,
)
from arknode.protocol import offboard
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.storage.coins import VTXOS
from arknode.storage.wallet import TERMS

CONFIRMATION = "the offboard transaction to confirm"


def held(turn: Turn, state: Checkpoint) -> list[Coin]:
    """The inputs that the balance still counts."""
    return [coin for at in state.order.inputs if (coin := VTXOS.get(turn.txn, at))]


def forfeit(turn: Turn, state: Checkpoint) -> tuple[Psbt, ...]:
    """Have every input record the attempt's forfeit, or none. They come back unsigned."""
    with turn.atomic():
        return tuple(
            psbt
            for at, request in zip(state.order.inputs, _requests(turn, state), strict=True)
            for psbt in ledger.relay(turn, [at], request).forfeits
        )


def unlock(turn: Turn, state: Checkpoint) -> None:
    ledger.relay(turn, (*state.order.inputs, *state.change), Release(state.action), whole=False)


def fail(
    turn: Turn, state: Checkpoint, problem: Problem, dispute: Dispute = NO_DISPUTE
) -> Checkpoint:
    """With a `dispute`, the coins are ours to exit, but are never offered for a payment."""
    ledger.fail(turn, ledger.get(turn.txn, state.action), problem, signatures_void=True)
    unlock(turn, state)
    if dispute:
        ledger.relay(turn, state.order.inputs, Amend(dispute=dispute), whole=False)
    return replace(state, phase=Phase.FAILED, errors=0)


def take_up(turn: Turn, state: Checkpoint) -> None:
    """Make the attempt the action's own. If the action had failed, history is corrected."""
    action = ledger.get(turn.txn, state.action)
    if action.status is Status.FAILED:
        cost = sum(coin.amount for coin in state.coins)
        fee = cost - state.order.output.amount
        ledger.revive(turn, replace(action, amount=-cost, fee=fee))
        for at, request in zip(state.order.inputs, _requests(turn, state), strict=True):
            ledger.relay(turn, [at], request, whole=False)
    attempt, action = state.attempt, ledger.advance(turn, action.id, Stage.COMMITTED, state.txid)
    ledger.record(turn, replace(action, raw_tx=attempt.raw if attempt.signed else b""))


def settle(turn: Turn, state: Checkpoint) -> Checkpoint:
    """The inputs go before the action ends, since its end frees whatever it still locks."""
    forfeited, written_off = 0, state.written_off
    for coin in held(turn, state):  # One that an exit swept is in the books already.
        at = coin.vtxo.outpoint
        if coin.holder == state.action or isinstance(coin.state, UnilateralExit):
            ledger.relay(turn, [at], ForfeitConfirmed(state.txid))
            forfeited += coin.vtxo.amount
        else:
            ledger.relay(turn, [at], SpentElsewhere(state.txid))
            written_off += coin.vtxo.amount
    action = ledger.get(turn.txn, state.action)
    ledger.finish(turn, replace(action, amount=-forfeited - written_off))
    return replace(state, phase=Phase.SETTLED, errors=0, written_off=written_off)


def unsettle(turn: Turn, state: Checkpoint) -> Checkpoint:
    """The inputs count as pending again, and stay locked."""
    ledger.relay(turn, state.order.inputs, ForfeitUndone(state.txid), whole=False)
    ledger.reopen(turn, ledger.get(turn.txn, state.action), CONFIRMATION)
    return replace(state, phase=Phase.CONFIRMING, since=int(turn.now))


def _requests(turn: Turn, state: Checkpoint) -> list[ForfeitRequest]:
    connectors = offboard.connectors(Tx.parse(state.attempt.raw), len(state.coins))
    script = TERMS.need(turn.txn).forfeit_script
    return [ForfeitRequest(state.action, turn.address, each, script) for each in connectors]
