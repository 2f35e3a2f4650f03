"""The reaper: ends unsigned actions that were abandoned, or that hold a coin near its expiry."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.books.holders import is_unsigned
from arknode.actors.flow import Rank
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import ChildCrashed, Turn
from arknode.messages.actions import Abandon, Action, Kind, Stage
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.codec import Record
from arknode.messages.errors import NotFound
from arknode.messages.reaper import INTERVAL, REAPER, TIMER, Reap, Scan
from arknode.messages.runtime import Problem, Started
from arknode.messages.vtxo import Recall, Tick
from arknode.messages.wallet import WALLET
from arknode.storage.backup import INHERITED
from arknode.storage.coins import VTXOS
from arknode.storage.reaper import REAPABLE, restart_future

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
                restart_future(turn.txn, turn.now)
                cutoff = turn.now - self._seconds
                stale = (id for id, since in REAPABLE.items(turn.txn) if int(since) <= cutoff)
                for id in islice(stale, BATCH):
                    turn.tell(REAPER, Reap(id))  # Each in its own turn: one cannot stop the rest.
                _rest(turn)
            case Reap(id):
                self._reap(turn, id)
            case Recall():
                _recall(turn, message)
            case _:
                raise Unexpected(message)
        return None

    def _reap(self, turn: Turn, id: str) -> None:
        action, since = ledger.get(turn.txn, id), int(REAPABLE.get(turn.txn, id) or turn.now)
        if not ledger.is_reapable(action) or since > turn.now - self._seconds:
            return  # It has moved since the scan.
        if action.kind is Kind.EXIT:  # It defends a coin, and nothing would start it again.
            return
        turn.cause = id
        problem = Problem("abandoned", f"it stood unsigned for {self._seconds:g} s")
        if action.stage is Stage.PREPARED:
            # Somebody may hold its PSBT. A failure would let its key pay again; this does not.
            ledger.cancel(turn, replace(action, problem=problem))
        else:
            ledger.fail(turn, action, problem)
        if action.owner not in ("", WALLET):
            turn.call(action.owner, Abandon(id))


def _recall(turn: Turn, recall: Recall) -> None:
    coin = VTXOS.get(turn.txn, recall.outpoint)
    if not (coin and coin.state == recall.hold and is_unsigned(turn.txn, coin.holder)):
        return  # It has moved since the coin asked.
    action = ledger.get(turn.txn, coin.holder)
    turn.cause = action.id
    message = f"it had signed nothing, and {recall.outpoint} had to be renewed before its expiry"
    if action.problem:
        message += f"; it was held up because {action.problem.message}"
    inherited = INHERITED.has(turn.txn, action.id)
    problem = OUTCOME_UNKNOWN if inherited else Problem("coin_expiring", message)
    ledger.cancel(turn, replace(action, problem=problem))
    _tell_owner(turn, action)
    turn.cause = ""
    # In this turn, or whoever hears of the end could reserve it again before it has asked.
    ledger.relay(turn, [recall.outpoint], Tick())


def _tell_owner(turn: Turn, action: Action) -> None:
    """The coin cannot wait for an owner that is broken."""
    if action.owner not in ("", WALLET):
        try:
            turn.call(action.owner, Abandon(action.id))
        except (ChildCrashed, NotFound):  # Or a host's actor that this start lacks.
            turn.tell(action.owner, Abandon(action.id))


def _rest(turn: Turn) -> None:
    if not REAPABLE.is_empty(turn.txn):
        turn.set_timer(TIMER, INTERVAL, Scan())
