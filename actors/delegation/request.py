"""The shell around one request to the delegate."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.actors.books import ledger
from arknode.actors.commands import Tell
from arknode.actors.delegation.request_machine import MACHINE, Alarm, PutOffRefresh
from arknode.actors.flow import Rank
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.coins import AUTO
from arknode.messages.delegation import (
    DELEGATION,
    REQUEST,
    Accepted,
    Ended,
    FoundSpent,
    Mandate,
    Signed,
    TryAgain,
)
from arknode.messages.runtime import EffectFailed
from arknode.messages.vtxo import Release, ReserveForfeit
from arknode.protocol.outpoint import Outpoint
from arknode.storage.delegation import AT_WORK, NAMED_IN


class RequestActor(DurableActor):
    kind = REQUEST
    rank = Rank.OPERATION
    supervisor = DELEGATION

    @classmethod
    def label(cls, state: Record | None) -> str:
        return MACHINE.label(state) if isinstance(state, Mandate) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        txn, mandate = turn.txn, turn.state_as(Mandate)
        if isinstance(message, Mandate):
            mandate, message = message, TryAgain()
            for outpoint in mandate.outpoints:
                NAMED_IN.put(txn, f"{outpoint} {mandate.id}")
        if isinstance(message, Signed | Accepted | FoundSpent | EffectFailed | Ended):
            AT_WORK.delete(txn, turn.address)
        if mandate is None or (isinstance(message, TryAgain) and AT_WORK.has(txn, turn.address)):
            return
        step = MACHINE.advance(mandate, message, turn.now)
        if isinstance(step.state.phase, Ended):
            AT_WORK.delete(txn, turn.address)
            for outpoint in mandate.outpoints:
                NAMED_IN.delete(txn, f"{outpoint} {mandate.id}")
            turn.retire(step.state)
        elif step.state != turn.state:
            turn.become(step.state)
        for command in step.commands:
            match command:
                case Tell(to, mail):
                    turn.tell(to, mail)
                case Alarm(event, delay):
                    turn.set_timer(type(event).__name__, delay, event)
                case PutOffRefresh(seconds):
                    put_off_refresh(turn, mandate.outpoints, seconds)
                case _:
                    AT_WORK.put(txn, turn.address)
                    turn.effect(command)


def put_off_refresh(turn: Turn, outpoints: Iterable[Outpoint], seconds: int) -> None:
    """Of those that no operation holds. Each still keeps its own deadline."""
    free = ledger.relay(turn, outpoints, ReserveForfeit(AUTO), whole=False).accepted
    ledger.relay(turn, free, Release(AUTO, retry_at=int(turn.now) + seconds), whole=False)
