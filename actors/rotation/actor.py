"""The scheduler: opens key epochs, and queues payouts and returns for the forwarder."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.rotation import epochs, payouts, returns
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Action, Resume
from arknode.messages.codec import Record
from arknode.messages.rotation import (
    FORWARDER,
    SCHEDULER,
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
from arknode.storage.rotation import RETURNS


class Scheduler(PolicyActor):
    kind = SCHEDULER
    rank = Rank.PLANNER

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Rotating" if isinstance(state, Scheduling) and state.deriving else "Ready"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        state = turn.state_as(Scheduling) or Scheduling()
        match message:
            case Begin(Action(request=QueuePayout(payment)) as action):
                return payouts.queue(turn, action, payment)
            case Begin(Action(request=ReturnDeposit() as request) as action):
                return returns.begin(turn, action, request)
            case SaveReturnAddress(movement, address):
                returns.save_address(turn, movement, address)
            case Abandon(id):
                payouts.withdraw(turn, ledger.get(turn.txn, id))
                RETURNS.delete(turn.txn, id)
            case Schedule():
                turn.tell(FORWARDER, message)  # Mail that release 0.1.0 left.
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
