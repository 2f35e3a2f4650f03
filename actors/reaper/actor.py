"""The reaper: ends actions that were left unsigned and unexplained, and frees their coins."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.flow import Rank
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Stage
from arknode.messages.codec import Record
from arknode.messages.reaper import INTERVAL, REAPER, TIMER, Reap, Scan
from arknode.messages.runtime import Problem, Started
from arknode.messages.wallet import WALLET
from arknode.storage.reaper import REAPABLE

BATCH = 100


class Reaper(DurableActor):
    kind = REAPER
    rank = Rank.STARTER
    singleton = True

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._seconds = policy.reap_seconds

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Started():  # A whole interval, so that owners resume their work first.
                _rest(turn)
            case Scan():
                cutoff = turn.now - self._seconds
                stale = (id for id, since in REAPABLE.items(turn.txn) if int(since) <= cutoff)
                for id in islice(stale, BATCH):
                    turn.tell(REAPER, Reap(id))  # Each in its own turn: one cannot stop the rest.
                _rest(turn)
            case Reap(id):
                self._reap(turn, id)
            case _:
                raise Unexpected(message)
        return None

    def _reap(self, turn: Turn, id: str) -> None:
        action = ledger.get(turn.txn, id)
        if not ledger.is_reapable(action) or action.updated_at > turn.now - self._seconds:
            return  # It has moved since the scan.
        turn.cause = id
        problem = Problem("abandoned", f"it stood unsigned for {self._seconds:g} s")
        if action.stage is Stage.PREPARED:
            # Somebody may hold its PSBT. A failure would let its key pay again; this does not.
            ledger.cancel(turn, replace(action, problem=problem))
        else:
            ledger.fail(turn, action, problem)
        if action.owner not in ("", WALLET):
            turn.call(action.owner, Abandon(id))


def _rest(turn: Turn) -> None:
    if not REAPABLE.is_empty(turn.txn):
        turn.set_timer(TIMER, INTERVAL, Scan())
