"""The scheduler: turns old coins and queued payments into operations, in step with the scanner."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor
from arknode.actors.rotation import epochs, forwards, payouts, returns
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Action, Resume
from arknode.messages.codec import Record
from arknode.messages.rotation import (
    SCHEDULER,
    BlockChecked,
    DeriveKey,
    Epoch,
    KeyDerived,
    QueuePayout,
    ReturnDeposit,
    Rotate,
    SaveReturnAddress,
    Schedule,
    Scheduling,
)
from arknode.messages.runtime import EffectFailed
from arknode.messages.wallet import Begin
from arknode.storage.backup import stale_copy
from arknode.storage.rotation import FEE_RATE, RETURNS
from arknode.storage.scanner import halt_problem
from arknode.storage.wallet import CLOSING


class Scheduler(PolicyActor):
    kind = SCHEDULER

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Rotating" if isinstance(state, Scheduling) and state.deriving else "Ready"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        state = turn.state_as(Scheduling) or Scheduling()
        match message:
            case Schedule(asked):
                self._schedule(turn, asked)
            case BlockChecked(height):
                forwards.report(turn, height, self._policy)
                self._schedule(turn, asked=False)
                epochs.retire_finished(turn, height, self._policy)
            case Begin(Action(request=QueuePayout(payment)) as action):
                return payouts.queue(turn, action, payment)
            case Begin(Action(request=ReturnDeposit() as request) as action):
                return returns.begin(turn, action, request)
            case SaveReturnAddress(movement, address):
                returns.save_address(turn, movement, address)
            case Abandon(id):
                payouts.withdraw(turn, ledger.get(turn.txn, id))
                RETURNS.delete(turn.txn, id)
            case Resume():
                pass  # A `Schedule` follows, from the scanner's first look or from the wallet.
            case Rotate():
                number = epochs.next_epoch(turn.txn)
                if not state.deriving:
                    turn.become(Scheduling(deriving=True))
                    turn.effect(DeriveKey(number))
                return Epoch(number)
            case KeyDerived(number, xpub):
                epochs.open_epoch(turn, number, xpub, self._policy)
                turn.become(Scheduling())
            case EffectFailed(DeriveKey(), problem):
                turn.become(replace(state, deriving=False, problem=problem))
            case _:
                raise Unexpected(message)
        return None

    def _schedule(self, turn: Turn, asked: bool) -> None:
        if problem := halt_problem(turn.txn):
            for id in RETURNS.keys(turn.txn):
                ledger.park(turn, id, "spending to go on after a deep reorg", problem)
            return
        policy, stored = self._policy, FEE_RATE.get(turn.txn, "")
        rate = None if stored is None else float(stored)
        returns.go_on(turn)
        automatic = policy.automatic and not (CLOSING.has(turn.txn, "") or stale_copy(turn.txn))
        if rate is not None and (asked or automatic):
            payouts.drain(turn, rate, policy)
        if automatic:
            forwards.start_due(turn, rate, policy)
