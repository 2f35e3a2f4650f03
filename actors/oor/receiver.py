"""The receiver: hears from the indexer, and credits or debits nothing until it is verified."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor
from arknode.actors.oor import inbox
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import OperationEnded
from arknode.messages.codec import Record
from arknode.messages.operator import ScriptActivity, StreamEnded, StreamOpened
from arknode.messages.progress import Progress, Ticket
from arknode.messages.receiver import (
    RECEIVER,
    CatchUp,
    Check,
    CheckDue,
    Checked,
    Extend,
    Hints,
    ListChanges,
    Listed,
    Receiving,
    Resubscribe,
    StreamNews,
    Subscribe,
    Verdict,
)
from arknode.messages.restore import RESTORER, Restoration
from arknode.messages.runtime import EffectFailed, Problem, Started
from arknode.messages.scanner import Poll
from arknode.messages.wallet import WALLET, CheckTerms
from arknode.storage.balance import SCAN
from arknode.storage.runtime import STATES
from arknode.storage.txn import View
from arknode.storage.wallet import TIP

RECONNECT = backoff(0.5, 60)
CURSOR_MARGIN = 3 * 3600
"""For an indexer that lags, or whose clock is behind the chain's."""
FULL_PASS_SECONDS = 24 * 3600
TERMS_SECONDS = 3600
"""Coins must leave a retiring signer before its cutoff, which may come at short notice."""


class Receiver(PolicyActor):
    kind = RECEIVER
    singleton = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        if not isinstance(state, Receiving):
            return "-"
        busy = state.progress.busy or state.checking
        return "CatchingUp" if busy else "Listening" if state.listening else "Idle"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        before = turn.state_as(Receiving) or Receiving(Progress())
        turn.cause, reply = "", None
        if isinstance(message, CatchUp):
            state, reply = _want(
                turn, replace(before, wants_full=before.wants_full or message.full)
            )
            if message.retry:
                inbox.retry_all(turn)
        else:
            state = self._advance(turn, before, message)
        if not state.checking and not _awaits_keys(turn.txn) and (check := inbox.take_due(turn)):
            turn.effect(check)
            state = replace(state, checking=True)
        if state != turn.state:
            turn.become(state)
        return reply

    def _advance(self, turn: Turn, state: Receiving, message: Record) -> Receiving:
        match message:
            case Started():
                state = replace(state, checking=False, listening=False, reconnects=0)
                if self._listens or state.progress.busy:  # A pass died with the process.
                    full = state.wants_full or state.progress.busy
                    progress = state.progress.restarted()
                    state = _list(turn, replace(state, progress=progress, wants_full=full))
                return self._subscribe(turn, state)
            case Resubscribe(scripts) if scripts:
                if self._listens:
                    turn.effect(Extend(scripts))
            case Resubscribe():
                return self._subscribe(turn, state)
            case StreamNews(_, ScriptActivity(vtxos)) | Hints(vtxos):
                inbox.note(turn, vtxos)
            case StreamNews(state.subscription, StreamOpened()):
                # Whatever came before the stream opened is found by asking.
                return _want(turn, replace(state, listening=True))[0]
            case StreamNews(state.subscription, StreamEnded()) | EffectFailed(
                Subscribe(state.subscription) | Extend()
            ) if not turn.has_timer("resubscribe"):
                told = _told_to_wait(message)
                reconnects = state.reconnects + (not told)
                turn.set_timer("resubscribe", told or RECONNECT.delay(reconnects), Resubscribe())
                return replace(state, listening=False, reconnects=reconnects)
            case Listed(since, started_at):
                full_at = state.full_at if since else int(turn.now)
                if full_at >= state.full_at + FULL_PASS_SECONDS:
                    inbox.retry_all(turn)  # Even those given up on: a chain source may be behind.
                state = replace(state, cursor=started_at - CURSOR_MARGIN, full_at=full_at)
                return self._rest(turn, state, None)
            case EffectFailed(ListChanges(since), problem):
                ledger.warn(turn, problem)
                return self._rest(
                    turn, replace(state, wants_full=state.wants_full or not since), problem
                )
            case Checked(verdicts):
                inbox.conclude(turn, verdicts, self._policy)
                return replace(state, checking=False)
            case EffectFailed(Check(vtxos), problem):
                verdicts = tuple(Verdict(vtxo, problem=problem) for vtxo in vtxos)
                inbox.conclude(turn, verdicts, self._policy)
                return replace(state, checking=False)
            case OperationEnded():
                inbox.claim_ended(turn, message)
            case Poll():
                # A stream that has lasted from one poll to the next has earned a quick reconnect.
                state = replace(state, reconnects=0 if state.listening else state.reconnects)
                return _want(turn, state)[0] if self._listens else state
            case CheckDue() | StreamNews() | EffectFailed(Subscribe() | Extend()):
                pass
            case _:
                raise Unexpected(message)
        return state

    @property
    def _listens(self) -> bool:
        return self._policy.automatic

    def _subscribe(self, turn: Turn, state: Receiving) -> Receiving:
        if not self._listens:
            return state
        turn.cancel_timer("resubscribe")
        turn.effect(Subscribe(state.subscription + 1))
        return replace(state, subscription=state.subscription + 1, listening=False)

    def _rest(self, turn: Turn, state: Receiving, problem: Problem | None) -> Receiving:
        state = replace(state, progress=state.progress.done(problem))
        if state.progress.busy:
            return _list(turn, state)
        # A stream can be open and deaf, so silence is never trusted for long.
        turn.set_timer("poll", self._policy.indexer_poll_seconds, Poll())
        return state


def _told_to_wait(news: Record) -> float:
    match news:
        case StreamNews(_, StreamEnded(_, seconds)) | EffectFailed(_, Problem(_, _, seconds)):
            return seconds
    return 0


def _awaits_keys(view: View) -> bool:
    """Until a first scan knows our scripts, it could take our change for a stranger's output."""
    scan = STATES.get(view, RESTORER) if SCAN.has(view, "") else None
    return isinstance(scan, Restoration) and not scan.keys_known and scan.problem is None


def _want(turn: Turn, state: Receiving) -> tuple[Receiving, Ticket]:
    progress, ticket = state.progress.wanted()
    wanted = replace(state, progress=progress)
    return wanted if state.progress.busy else _list(turn, wanted), ticket


def _list(turn: Turn, state: Receiving) -> Receiving:
    stale = turn.now >= state.full_at + FULL_PASS_SECONDS
    if not 0 <= turn.now - state.terms_at < TERMS_SECONDS:
        turn.tell(WALLET, CheckTerms())
        state = replace(state, terms_at=int(turn.now))
    tip = TIP.get(turn.txn)  # Our own clock may be ahead, and the cursor must never be.
    started_at = min(int(turn.now), tip.header.block.time) if tip else 0
    since = 0 if stale or state.wants_full else max(0, state.cursor)
    turn.effect(ListChanges(since, started_at))
    return replace(state, wants_full=False)
