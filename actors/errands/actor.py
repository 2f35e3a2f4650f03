"""Runs one query for a caller, and keeps the outcome until the caller has read it."""

from __future__ import annotations

from arknode.actors.flow import Rank
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.errands import ERRAND, Discard, Errand, RunErrand
from arknode.messages.runtime import EffectFailed

KEPT_SECONDS = 3600
"""How long an outcome waits for a caller who may have died."""


class ErrandActor(DurableActor):
    kind = ERRAND
    rank = Rank.KEEPER

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case RunErrand() if not turn.key:
                return turn.call(f"{ERRAND}/{turn.fresh_id()}", message)
            case RunErrand(query):
                turn.become(Errand(turn.address))
                turn.effect(query)
            case Discard():
                turn.retire()
            case _ if turn.state is not None:
                failed = message.problem if isinstance(message, EffectFailed) else None
                turn.become(Errand(turn.address, None if failed else message, failed))
                turn.set_timer("discard", KEPT_SECONDS, Discard())
        return turn.state
