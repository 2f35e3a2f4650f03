"""The shell around a verified renewal: booking it, and taking it back after a reorg."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import batches, holdings, ledger, watches
from arknode.actors.books.ancestry import place_commitment, put_provenance
from arknode.actors.delegation.renewal_machine import MACHINE, Do, Facts
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import BLOCK
from arknode.actors.rules.finality import is_final
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage, Status
from arknode.messages.codec import Record
from arknode.messages.coins import AUTO
from arknode.messages.delegation import (
    DELEGATION,
    RENEWAL,
    Booked,
    Ended,
    Renewal,
    Renewed,
    TryAgain,
)
from arknode.messages.errors import Cause, Refused
from arknode.messages.round import Output
from arknode.messages.runtime import Problem
from arknode.messages.scanner import Eventuality, Fate, TxNews
from arknode.messages.vtxo import ForfeitUndone
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage.actions import ACTIONS, CLAIMS
from arknode.storage.assets import moves
from arknode.storage.coins import VTXOS
from arknode.storage.delegation import RENEWED, is_booked
from arknode.storage.wallet import TIP


class RenewalActor(PolicyActor):
    kind = RENEWAL
    rank = Rank.OPERATION
    supervisor = DELEGATION

    @classmethod
    def label(cls, state: Record | None) -> str:
        return MACHINE.label(state) if isinstance(state, Renewal) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        turn.cause = turn.key
        if isinstance(message, Renewal):
            return self._open(turn, message)
        if (renewal := turn.state_as(Renewal)) is None:
            return None
        held = (VTXOS.get(turn.txn, outpoint) for outpoint in renewal.exchange.coins)
        facts = Facts(has_coins=any(coin and coin.vtxo.expires_at > turn.now for coin in held))
        if isinstance(message, TxNews):
            put_provenance(turn.txn, renewal.provenance)
            place_commitment(turn.txn, renewal.commitment, message.block)
            if message.block is None and isinstance(renewal.phase, Booked):
                made = {row.outpoint: row.amount for row in renewal.exchange.made}
                facts = replace(facts, can_undo=batches.withdraw(turn, made, message))
        step = MACHINE.advance(renewal, message, facts)
        for command in step.commands:
            _CARRY_OUT[command](turn, renewal)
        if not isinstance(step.state.phase, Ended):
            return turn.become(step.state)
        ledger.unclaim(turn, _outpoints(renewal))
        watches.forget(turn.txn, renewal.commitment, turn.address)
        return turn.retire(step.state)

    def _open(self, turn: Turn, renewal: Renewal) -> None:
        _check_free(turn, renewal)
        commitment = renewal.provenance.commitments[renewal.commitment]
        place_commitment(turn.txn, renewal.commitment, commitment.block)
        _book(turn, renewal)
        turn.tell(DELEGATION, Renewed())
        if not is_final(commitment.block, TIP.need(turn.txn).header.block, self._policy):
            inputs = tuple(txin.outpoint for txin in Tx.parse(commitment.raw).inputs)
            expected = Eventuality(renewal.commitment, turn.address, inputs)
            watches.file(turn, replace(expected, fate=Fate.CONFIRMED, block=commitment.block))
            turn.become(renewal)


def _check_free(turn: Turn, renewal: Renewal) -> None:
    """An operation that is still at work on an old coin will soon hear that it is spent."""
    txn, exchange = turn.txn, renewal.exchange
    if any(is_booked(txn, row.outpoint) or CLAIMS.has(txn, row.outpoint) for row in exchange.made):
        raise Refused("a new coin has been booked meanwhile", Cause.BUSY)
    for outpoint in exchange.coins:
        if (coin := VTXOS.get(txn, outpoint)) is None:
            raise Refused(f"{outpoint} has been booked meanwhile", Cause.BUSY)
        holder = ACTIONS.get(txn, coin.holder) if coin.holder not in ("", AUTO) else None
        if holder and not holder.parked:
            raise Refused(f"operation {holder.id} has yet to settle {outpoint}", Cause.BUSY)


def _book(turn: Turn, renewal: Renewal) -> None:
    txn, exchange, batch = turn.txn, renewal.exchange, renewal.commitment
    held = [coin.vtxo for outpoint in exchange.coins if (coin := VTXOS.get(txn, outpoint))]
    batches.give_up(turn, [vtxo.outpoint for vtxo in held], renewal.action, batch)
    came = []
    for row in exchange.made:
        RENEWED.put(txn, f"{batch} {row.outpoint.txid}")
        listed = row if row.created_at else None
        if vtxo := holdings.take(turn, row.outpoint, Output(row.amount, row.script), listed):
            came.append(vtxo)
    ledger.unclaim(turn, _outpoints(renewal))
    blank = Action(renewal.action, Kind.REFRESH, int(turn.now), turn.address, automatic=True)
    shares = f"{exchange.delegate_fee} sat to it, {exchange.fee - exchange.delegate_fee}"
    action = replace(
        ACTIONS.get(txn, renewal.action) or blank,
        status=Status.PENDING,
        stage=Stage.COMMITTED,
        assets=moves(txn, came, held),
        amount=sum(vtxo.amount for vtxo in came) - sum(vtxo.amount for vtxo in held),
        fee=exchange.fee,
        inputs=exchange.coins,
        outputs=tuple(row.outpoint for row in exchange.made),
        txid=batch,
        note=f"renewed by the delegate: {shares} to the operator",
    )
    ledger.finish(turn, action)


def _undo(turn: Turn, renewal: Renewal) -> None:
    ledger.relay(turn, renewal.exchange.coins, ForfeitUndone(renewal.commitment))
    ledger.take_over(turn, _outpoints(renewal))
    waits_for = f"commitment {renewal.commitment} to confirm again after a reorg"
    ledger.reopen(turn, ledger.get(turn.txn, renewal.action), waits_for)


def _give_up(turn: Turn, renewal: Renewal) -> None:
    message = f"commitment {renewal.commitment}, of the delegate's renewal, has left the chain"
    action = ledger.get(turn.txn, renewal.action)
    ledger.fail(turn, action, Problem("commitment_dead", message), signatures_void=True)


def _look_later(turn: Turn, renewal: Renewal) -> None:
    turn.set_timer("look", 6 * BLOCK, TryAgain())


def _outpoints(renewal: Renewal) -> tuple[Outpoint, ...]:
    return (*renewal.exchange.coins, *(row.outpoint for row in renewal.exchange.made))


_CARRY_OUT = {Do.BOOK: _book, Do.UNDO: _undo, Do.GIVE_UP: _give_up, Do.LOOK_LATER: _look_later}
