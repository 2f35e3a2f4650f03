"""One offboard, from its locked coins until its transaction is final: the shell of its machine."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import assert_never

from arknode.actors.books import ledger, watches
from arknode.actors.books.stranded import free_expired, is_only_dust
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.offboard import commands as do
from arknode.actors.offboard.machine import MACHINE, is_over
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.chain import Sighting
from arknode.messages.codec import Record
from arknode.messages.coins import AUTO, Forfeited
from arknode.messages.errors import Refused
from arknode.messages.offboard import (
    Attempt,
    Checkpoint,
    Failed,
    Prepared,
    Rejected,
    Settled,
    StepEffect,
    Wake,
)
from arknode.messages.rotation import StartAction
from arknode.messages.runtime import Problem
from arknode.messages.scanner import Eventuality, TxNews
from arknode.messages.vtxo import ForfeitRequest, Release, ReserveForfeit
from arknode.messages.wallet import WALLET, Refresh
from arknode.protocol import offboard
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.backup import INHERITED
from arknode.storage.coins import ENDED_VTXOS, VTXOS
from arknode.storage.offboards import OFFBOARD_TXS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS, TIP

TIMER = "wake"


class OffboardActor(PolicyActor):
    kind = "offboard"
    rank = Rank.OPERATION
    supervisor = WALLET

    @classmethod
    def label(cls, state: Record | None) -> str:
        return MACHINE.label(state) if isinstance(state, Checkpoint) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        if state := turn.state_as(Checkpoint):
            turn.cause = state.action
            if isinstance(message, TxNews) and not (message.block or state.find(message.txid)):
                watches.forget(turn.txn, message.txid, turn.address)  # A batch, which may be dead.
            self._advance(turn, state, message)
        elif isinstance(message, Checkpoint):  # Any other comes late, after its end.
            self._advance(turn, message, Wake())

    def _advance(self, turn: Turn, state: Checkpoint, event: object) -> None:
        if isinstance(event, Wake):  # Whether or not it was the timer that sent it.
            turn.cancel_timer(TIMER)
        step = MACHINE.advance(state, event, self._facts(turn, state, event))
        state = step.state
        if is_over(state):
            for txid in (*(each.txid for each in state.attempts), *_batches(turn.txn, state)):
                watches.forget(turn.txn, txid, turn.address)
            turn.retire(state)
        elif state != turn.state:
            turn.become(state)
        for command in step.commands:
            self._carry_out(turn, state, command)

    def _facts(self, turn: Turn, state: Checkpoint, event: object) -> do.Facts:
        txn, tip = turn.txn, TIP.get(turn.txn)
        held = tuple(coin for at in state.order.inputs if (coin := VTXOS.get(txn, at)))
        listed = (event.on_chain, event.unspent) if isinstance(event, Rejected) else ((), ())
        owner = None
        if isinstance(event, Prepared):
            with contextlib.suppress(ProtocolError):  # The machine will find that out too.
                owner = OFFBOARD_TXS.get(txn, Tx.parse(event.raw).txid)
        batches = {} if isinstance(state.phase, Settled | Failed) else _batches(txn, state)
        return do.Facts(
            now=turn.now,
            action=ledger.get(txn, state.action),
            held=held,
            height=tip.header.block.height if tip else None,
            depth=self._policy.offboard_depth(TERMS.need(txn).network),
            has_timer=turn.has_timer(TIMER),
            inherited=INHERITED.has(txn, state.action),
            answers_another=owner not in (None, state.action),
            only_dust=any(listed) and is_only_dust(txn, held, *listed),
            may_return=not all(watches.declared_final(turn, seen) for seen in batches.values()),
        )

    def _carry_out(self, turn: Turn, state: Checkpoint, command: do.Command) -> None:
        action = ledger.get(turn.txn, state.action)
        match command:
            case StepEffect():
                turn.effect(command)
            case do.Continue(event):
                self._advance(turn, state, event)
            case do.RecordForfeits(attempt):
                self._advance(turn, state, _record_forfeits(turn, state, attempt))
            case do.Tell(to, message):
                turn.tell(to, message)
            case do.TellCoins(outpoints, news, whole):
                ledger.relay(turn, outpoints, news, whole)
            case do.FreeExpired(coins):
                free_expired(turn, action.id, coins, self._policy)
            case do.FundsMoved():
                ledger.funds_moved(turn)
            case do.WakeIn(seconds):
                turn.set_timer(TIMER, seconds, Wake())
            case do.Park(waiting_for, problem):
                ledger.park(turn, action.id, waiting_for, problem)
            case do.Warn(problem):
                ledger.warn(turn, problem, state.order.inputs)
            case do.TakeOverSplit():
                ledger.retract(turn, replace(action, owner=turn.address, txid=""))
            case do.FailSplit(problem):
                action = replace(action, owner=turn.address, txid="", outputs=(), change=0)
                ledger.fail(turn, action, problem, signatures_void=True)
            case do.RefreshCoins(outpoints):
                _ask_for_refresh(turn, action.id, outpoints)
            case do.AwaitEnd(others):
                for id in others:
                    ledger.notify_at_end(turn, id)
            case do.Watch(attempt):
                OFFBOARD_TXS.put(turn.txn, attempt.txid, action.id)
                spends = tuple(txin.outpoint for txin in Tx.parse(attempt.raw).inputs)
                watches.file(turn, Eventuality(attempt.txid, turn.address, spends, is_attempt=True))
            case do.Revive(attempt):
                cost = sum(coin.amount for coin in state.coins)
                fee = cost - state.order.output.amount
                ledger.revive(turn, replace(action, amount=-cost, fee=fee))
                for at, request in _requests(turn, state, attempt):
                    ledger.relay(turn, [at], request, whole=False)
            case do.Commit(attempt):
                action = ledger.advance(turn, action.id, Stage.COMMITTED, attempt.txid)
                ledger.record(turn, replace(action, raw_tx=attempt.raw if attempt.signed else b""))
            case do.Succeed(cost):
                ledger.finish(turn, replace(action, amount=-cost))
            case do.Reopen(waiting_for):
                ledger.reopen(turn, action, waiting_for)
            case do.Fail(problem):
                turn.cancel_timer(TIMER)
                ledger.fail(turn, action, problem, signatures_void=True)
            case do.Retire():
                turn.retire()
            case _:
                assert_never(command)


def _batches(view: View, state: Checkpoint) -> dict[str, Sighting]:
    """Those that have taken its inputs, by txid. One that is pruned was final long ago."""
    ended = (ENDED_VTXOS.get(view, at) for at in state.order.inputs)
    txids = (coin.state.commitment for coin in ended if coin and isinstance(coin.state, Forfeited))
    return {id: Sighting(id, kept.block) for id in txids if (kept := COMMITMENTS.get(view, id))}


def _ask_for_refresh(turn: Turn, id: str, outpoints: tuple[Outpoint, ...]) -> None:
    """Until the wallet has its mail, they are held as coins that have asked for a refresh."""
    ledger.relay(turn, outpoints, Release(id))
    ledger.relay(turn, outpoints, ReserveForfeit(AUTO))
    blank = Action(turn.fresh_id(), Kind.REFRESH, int(turn.now), WALLET, automatic=True)
    note = f"it voids the forfeits of operation {id}"
    refresh = replace(blank, request=Refresh(outpoints, urgent=True), note=note)
    turn.ask(WALLET, StartAction(refresh), id)


def _record_forfeits(
    turn: Turn, state: Checkpoint, attempt: Attempt
) -> do.ForfeitsRecorded | do.ForfeitsRefused:
    try:
        with turn.atomic():
            requests = _requests(turn, state, attempt)
            relayed = [ledger.relay(turn, [at], request) for at, request in requests]
    except Refused as refusal:
        return do.ForfeitsRefused(Problem.of(refusal))
    return do.ForfeitsRecorded(attempt, tuple(psbt for each in relayed for psbt in each.forfeits))


def _requests(
    turn: Turn, state: Checkpoint, attempt: Attempt
) -> list[tuple[Outpoint, ForfeitRequest]]:
    connectors = offboard.connectors(Tx.parse(attempt.raw), len(state.coins))
    script = TERMS.need(turn.txn).forfeit_script
    return [
        (at, ForfeitRequest(state.action, turn.address, connector, script))
        for at, connector in zip(state.order.inputs, connectors, strict=True)
    ]
