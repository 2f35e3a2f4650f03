"""The shell around the round's machine: it reads the facts, and carries the commands out."""

from __future__ import annotations

from typing import assert_never

from arknode.actors.books import holdings, ledger, stranded, utxos
from arknode.actors.books.ancestry import place_commitment, put_provenance
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import Policy
from arknode.actors.round import booking
from arknode.actors.round import steps as do
from arknode.actors.round.machine import MACHINE, event_of
from arknode.actors.round.steps import Command, Facts
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.errors import Refused
from arknode.messages.round import ROUNDS, Alarm, Heard, Package, Standing, Wake
from arknode.messages.round_state import Assembling, Round
from arknode.messages.runtime import Effect, Problem
from arknode.messages.vtxo import MANAGER, RECEIPTS, Recount
from arknode.protocol.errors import ProtocolError
from arknode.storage.actions import CLAIMS, OPEN
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.backup import INHERITED
from arknode.storage.balance import expiry_time
from arknode.storage.coins import UTXOS, VTXOS
from arknode.storage.rounds import ENDED_ROUNDS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS, TIP, deposit_expiry


class RoundActor(PolicyActor):
    kind = "round"
    rank = Rank.OPERATION
    supervisor = ROUNDS
    urgent = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return MACHINE.label(state) if isinstance(state, Round) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        round = turn.state_as(Round)
        if round is None:
            if not isinstance(message, Package):
                return  # It has ended, and this comes late.
            round = Round(Assembling(), (), int(turn.now), _height(turn.txn))
        facts = _facts(turn, round, self._policy)
        round = self._step(turn, round, do.TimePassed(), facts)
        if (event := event_of(round, message)) is None:
            return
        try:
            with turn.atomic():
                self._step(turn, round, event, facts)
        except (ProtocolError, Refused) as error:
            if not isinstance(message, Heard | Standing):
                raise  # Only what the operator says can fail a check.
            self._step(turn, round, do.CheckFailed(Problem.of(error)), facts)

    def _step(self, turn: Turn, round: Round, event: object, facts: Facts) -> Round:
        step = MACHINE.advance(round, event, facts)
        if step.state != round:
            turn.become(step.state)
        for command in step.commands:
            if answer := self._carry_out(turn, step.state, command):
                return self._step(turn, step.state, answer, _facts(turn, step.state, self._policy))
        return step.state

    def _carry_out(self, turn: Turn, round: Round, command: Command) -> do.Undone | None:
        actions = [package.action for package in round.packages]
        match command:
            case Effect():
                turn.effect(command)
            case do.Tell(to, message):
                turn.tell(to, message)
            case do.SetAlarm(alarm, seconds):
                turn.set_timer(alarm, seconds, Wake(alarm))
            case do.CancelAlarm(alarm):
                turn.cancel_timer(alarm)
            case do.Warn(problem, outpoints):
                ledger.warn(turn, problem, outpoints)
            case do.Advance(stage, txid):
                for id in actions:
                    ledger.advance(turn, id, stage, txid)
            case do.Park(waiting_for):
                for id in actions:
                    ledger.park(turn, id, waiting_for, round.problem)
            case do.HandBack(problem, rejection):
                for id in actions:
                    booking.hand_back(turn, id, problem, round.retry, rejection)
            case do.FailOperations(problem):
                for id in actions:
                    ledger.fail(turn, ledger.get(turn.txn, id), problem, signatures_void=True)
            case do.EnsureReserved():
                for package in round.packages:
                    booking.ensure_reserved(turn, package)
            case do.TellCoins(outpoints, event, whole):
                ledger.relay(turn, outpoints, event, whole)
            case do.FreeExpired(coins):
                for id in actions:
                    stranded.free_expired(turn, id, coins, self._policy)
            case do.FreeDeposit(utxo):
                utxos.release(turn.txn, utxo.outpoint, utxo.holder)
            case do.Claim(outputs, inputs):
                ledger.take_over(turn, inputs)
                ledger.claim(turn, outputs)
            case do.Unclaim(outpoints):
                ledger.unclaim(turn, outpoints)
            case do.Forfeit(requests, send):
                booking.forfeit(turn, requests, send)
            case do.StorePath(provenance):
                put_provenance(turn.txn, provenance)
            case do.Watch(txid):
                booking.watch(turn, txid)
            case do.ShareWatch(txid):
                if COMMITMENTS.has(turn.txn, txid):
                    holdings.watch_commitment(turn, txid)
            case do.PassOn(news):
                turn.call(RECEIPTS, news)
            case do.Unwatch(txid):
                booking.unwatch(turn, txid)
            case do.PlaceCommitment(txid, block):
                if place_commitment(turn.txn, txid, block):
                    turn.tell(MANAGER, Recount(txid))
            case do.Adopt(attempt):
                booking.adopt(turn, round, attempt)
            case do.Undo(attempt, news):
                if booking.undo(turn, round, attempt, news):
                    return do.Undone(attempt, news)
            case do.Retire():
                turn.retire(round)
                ENDED_ROUNDS.put(turn.txn, turn.key, round)
            case _:
                assert_never(command)
        return None


def _facts(turn: Turn, round: Round, policy: Policy) -> Facts:
    view, now = turn.txn, expiry_time(turn.txn, turn.now)
    coins = {at.outpoint: coin for at in round.forfeits if (coin := VTXOS.get(view, at.outpoint))}
    held = {at.outpoint: utxo for at in round.deposits if (utxo := UTXOS.get(view, at.outpoint))}
    expiries = {at: deposit_expiry(view, utxo, now) for at, utxo in held.items()}
    pays = any(output.payment or output.onchain for output in round.outputs)
    return Facts(
        key=turn.key,
        now=turn.now,
        expiry_now=now,
        height=_height(view),
        policy=policy,
        terms=TERMS.need(view),
        coins=coins,
        deposits=held,
        lapsed_deposits={at for at, expiry in expiries.items() if expiry and expiry <= now},
        unsweepable={at for at, coin in coins.items() if stranded.is_unsweepable(view, coin)},
        pending=any(OPEN.has(view, package.action) for package in round.packages),
        inherited=any(INHERITED.has(view, package.action) for package in round.packages),
        will_ask=turn.has_timer(Alarm.ASK),
        is_mined=lambda txid: bool((known := COMMITMENTS.get(view, txid)) and known.block),
        is_claimed=lambda at: CLAIMS.get(view, at) not in (None, turn.address),
        left_over={at for at, coin in coins.items() if stranded.is_left_over(view, coin, pays)},
    )


def _height(view: View) -> int:
    tip = TIP.get(view)
    return tip.header.block.height if tip else 0
