"""The receiver: hears from the indexer, and credits or debits nothing until it is verified."""

from __future__ import annotations

from arknode.actors.books import ledger, subscriptions
from arknode.actors.books.passes import PassActor
from arknode.actors.flow import Rank
from arknode.actors.oor import inbox
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import OperationEnded
from arknode.messages.codec import Record
from arknode.messages.operator import ScriptActivity, StreamEnded, StreamOpened
from arknode.messages.progress import Progress
from arknode.messages.receiver import (
    RECEIVER,
    CatchUp,
    Check,
    CheckDue,
    Checked,
    Extend,
    ExtendDue,
    Extended,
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
from arknode.storage.receiver import UNSUBSCRIBED
from arknode.storage.runtime import STATES
from arknode.storage.txn import View
from arknode.storage.wallet import TIP

RECONNECT = backoff(0.5, 60)
CURSOR_MARGIN = 3 * 3600
"""For an indexer that lags, or whose clock is behind the chain's."""
FULL_PASS_SECONDS = 24 * 3600
TERMS_SECONDS = 3600
"""Coins must leave a retiring signer before its cutoff, which may come at short notice."""
SCRIPTS_AT_ONCE = 5_000
LISTED_AT_ONCE = 200
"""More new scripts than this are left to a pass, so that those behind them need not wait."""
GATHER_SECONDS = 0.1
"""Between two extensions of the stream while a burst of addresses lasts. Each is two requests."""


class Receiver(PassActor[Receiving]):
    kind = RECEIVER
    rank = Rank.STARTER
    blank = Receiving(Progress())

    @classmethod
    def label(cls, state: Record | None) -> str:
        if not isinstance(state, Receiving):
            return "-"
        busy = state.progress.busy or state.checking
        return "CatchingUp" if busy else "Listening" if state.listening else "Idle"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        turn.cause, reply = "", None
        if isinstance(message, CatchUp):
            self.update(turn, wants_full=self.state(turn).wants_full or message.full)
            reply = self.want_pass(turn)
            if message.retry:
                inbox.retry_all(turn)
        else:
            self._hear(turn, self.state(turn), message)
        may_check = not self.state(turn).checking and not _awaits_keys(turn.txn)
        if may_check and (check := inbox.take_due(turn)):
            turn.effect(check)
            self.update(turn, checking=True)
        return reply

    def begin_pass(self, turn: Turn) -> None:
        state = self.state(turn)
        if not 0 <= turn.now - state.terms_at < TERMS_SECONDS:
            turn.tell(WALLET, CheckTerms())
            self.update(turn, terms_at=int(turn.now))
        tip = TIP.get(turn.txn)  # Our own clock may be ahead, and the cursor must never be.
        started_at = min(int(turn.now), tip.header.block.time) if tip else 0
        full = state.wants_full or not 0 <= turn.now - state.full_at < FULL_PASS_SECONDS
        brief = state.brief and not state.wants_full
        turn.effect(ListChanges(0 if full else max(0, state.cursor), started_at, brief))
        self.update(turn, wants_full=False, brief=False)

    def _hear(self, turn: Turn, state: Receiving, message: Record) -> None:
        if isinstance(message, EffectFailed) and isinstance(message.effect, Extend):
            self.update(turn, extending=False)  # A new subscription takes in all that wait.
        match message:
            case Started():
                full = state.wants_full or state.progress.busy
                self.update(turn, checking=False, listening=False, reconnects=0, wants_full=full)
                # A whole pass follows once the stream is open, or at the next poll if it is not.
                self.update(turn, extending=False, brief=self._listens)
                if self._listens or state.progress.busy:
                    self.restart_pass(turn)
                self._subscribe(turn)
            case Resubscribe(scripts) if scripts:
                for script in scripts:
                    subscriptions.add(turn, script)
            case ExtendDue():
                self._extend(turn)
            case Extended(listed, count):
                self.update(turn, extending=False)
                if count > 1 and not UNSUBSCRIBED.is_empty(turn.txn):
                    turn.set_timer("extend", GATHER_SECONDS, ExtendDue())
                else:
                    self._extend(turn)
                if not listed:
                    self.want_pass(turn)
            case Resubscribe():
                self._subscribe(turn)
            case StreamNews(_, ScriptActivity(vtxos)) | Hints(vtxos):
                inbox.note(turn, vtxos, state.cursor)
            case StreamNews(state.subscription, StreamOpened()):
                self.update(turn, listening=True)
                self.want_pass(turn)  # Whatever came before the stream opened is found by asking.
            case StreamNews(state.subscription, StreamEnded()) | EffectFailed(
                Subscribe(state.subscription) | Extend()
            ) if not turn.has_timer("resubscribe"):
                told = _told_to_wait(message)
                reconnects = state.reconnects + (not told)
                turn.set_timer("resubscribe", told or RECONNECT.delay(reconnects), Resubscribe())
                self.update(turn, listening=False, reconnects=reconnects)
            case Listed(whole=False):
                self._rest(turn, None)
            case Listed(since, started_at):
                full_at = state.full_at if since else int(turn.now)
                if full_at >= state.full_at + FULL_PASS_SECONDS:
                    inbox.retry_all(turn)  # Even those given up on: a chain source may be behind.
                self.update(turn, cursor=started_at - CURSOR_MARGIN, full_at=full_at)
                self._rest(turn, None)
            case EffectFailed(ListChanges(since), problem):
                ledger.warn(turn, problem)
                self.update(turn, wants_full=state.wants_full or not since)
                self._rest(turn, problem)
            case Checked(verdicts):
                inbox.conclude(turn, verdicts, self._policy)
                self.update(turn, checking=False)
            case EffectFailed(Check(vtxos), problem):
                verdicts = tuple(Verdict(vtxo, problem=problem) for vtxo in vtxos)
                inbox.conclude(turn, verdicts, self._policy)
                self.update(turn, checking=False)
            case OperationEnded():
                inbox.claim_ended(turn, message)
            case Poll():
                if state.listening:  # It has lasted from one poll to the next.
                    self.update(turn, reconnects=0, brief=not state.progress.busy)
                if self._listens:
                    self.want_pass(turn)
                self._extend(turn)
            case CheckDue() | StreamNews() | EffectFailed(Subscribe() | Extend()):
                pass
            case _:
                raise Unexpected(message)

    @property
    def _listens(self) -> bool:
        return self._policy.listens

    def _extend(self, turn: Turn) -> None:
        """One call at a time, so that a burst of addresses leaves the other workers free."""
        if self.state(turn).extending:
            return
        scripts = subscriptions.take(turn.txn, SCRIPTS_AT_ONCE if self._listens else None)
        if scripts and self._listens:
            turn.effect(Extend(scripts, len(scripts) <= LISTED_AT_ONCE))
            self.update(turn, extending=True)

    def _subscribe(self, turn: Turn) -> None:
        subscriptions.take(turn.txn)
        if self._listens:
            number = self.state(turn).subscription + 1
            turn.cancel_timer("resubscribe")
            turn.effect(Subscribe(number))
            self.update(turn, subscription=number, listening=False)

    def _rest(self, turn: Turn, problem: Problem | None) -> None:
        if self.end_pass(turn, problem):
            # A stream can be open and deaf, so silence is never trusted for long.
            turn.set_timer("poll", self._policy.indexer_poll_seconds, Poll())


def _told_to_wait(news: Record) -> float:
    match news:
        case StreamNews(_, StreamEnded(_, seconds)) | EffectFailed(_, Problem(_, _, seconds)):
            return seconds
    return 0


def _awaits_keys(view: View) -> bool:
    """Until a first scan knows our scripts, it could take our change for a stranger's output."""
    scan = STATES.get(view, RESTORER) if SCAN.has(view, "") else None
    return isinstance(scan, Restoration) and not scan.keys_known and scan.problem is None
