"""Each phase's step, and where each answer leads."""

from __future__ import annotations

from dataclasses import dataclass, replace

from arknode.actors.books import ledger, watches
from arknode.actors.books.stranded import free_expired, only_crumbs
from arknode.actors.offboard import books
from arknode.actors.policy import Policy
from arknode.actors.rules.pacing import next_attempt_at
from arknode.actors.runtime.turn import Turn
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.errors import Refused
from arknode.messages.offboard import (
    Attempt,
    Checkpoint,
    Finish,
    Phase,
    Prepare,
    Prepared,
    Publish,
    Register,
    Rejected,
    Wake,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Eventuality, Fate, LookNow, TxNews
from arknode.messages.vtxo import Release, ReserveForfeit
from arknode.messages.wallet import WALLET, Cancel
from arknode.protocol import offboard
from arknode.protocol.errors import ProtocolError, VerificationError
from arknode.protocol.tx import Tx
from arknode.storage.backup import INHERITED
from arknode.storage.offboards import OFFBOARD_TXS
from arknode.storage.wallet import TERMS, TIP

TIMER = "wake"
POLL_SECONDS = 30
"""Also outlasts an operator's session, so that the next prepare starts afresh."""
MAX_PAUSE_SECONDS = 3600
LOST_SECONDS = 3600

_EXIT = "if this lasts, exit the coins"
_WAITS_FOR = {
    Phase.REGISTERING: "the operator to register the split",
    Phase.READY: "the operator to prepare the offboard",
    Phase.PREPARED: "the operator to sign the offboard",
    Phase.SIGNED: "the chain to take the offboard transaction",
    Phase.CONFIRMING: books.CONFIRMATION,
}
_VISIBLE = (Fate.MEMPOOL, Fate.CONFIRMED, Fate.FINAL)


@dataclass(frozen=True, slots=True)
class Steps:
    """Each method takes a checkpoint and gives the next, which is stored before any effect runs."""

    turn: Turn
    policy: Policy

    def run(self, state: Checkpoint) -> Checkpoint:
        turn = self.turn
        turn.cancel_timer(TIMER)
        match state.phase:
            case Phase.SPLITTING | Phase.SETTLED | Phase.FAILED:
                pass  # The transfer, or the scanner, has the next word.
            case Phase.CONFIRMING if state.attempt.signed and state.attempt.fate in _VISIBLE:
                deep = self._confirmations(state.attempt) >= self._needed()
                return books.settle(turn, state) if deep else self.park(state)
            case _ if not books.held(turn, state):
                return self._without_inputs(state)
            case Phase.REGISTERING:
                turn.effect(Register((*state.order.inputs, *state.change)))
            case Phase.READY if turn.now < self._next_attempt_at(state):
                message = f"{len(state.attempts)} attempts failed after we had signed; {_EXIT}"
                return self.park(state, Problem("offboard_stalled", message), MAX_PAUSE_SECONDS)
            case Phase.READY:
                turn.effect(Prepare(state.order, state.coins, state.remembered))
            case Phase.PREPARED:
                return self._sign(state)
            case Phase.SIGNED | Phase.CONFIRMING:
                self._publish(state)
        return state

    def park(
        self, state: Checkpoint, problem: Problem | None = None, seconds: int = POLL_SECONDS
    ) -> Checkpoint:
        self.turn.set_timer(TIMER, seconds, Wake())
        ledger.park(self.turn, state.action, _WAITS_FOR[state.phase], problem)
        return state

    def stumble(self, state: Checkpoint, problem: Problem) -> Checkpoint:
        """An error that is no rejection: the same step runs again later."""
        state = replace(state, errors=state.errors + 1)
        if state.phase is Phase.CONFIRMING:
            return self.park(state, problem)
        return self.park(state, problem, min(state.errors**2, MAX_PAUSE_SECONDS))

    def split_ended(self, state: Checkpoint, problem: Problem | None) -> Checkpoint:
        turn = self.turn
        action = replace(ledger.get(turn.txn, state.action), owner=turn.address, txid="")
        if problem:  # A transfer fails only once what it signed can no longer count.
            ledger.fail(turn, replace(action, outputs=(), change=0), problem, signatures_void=True)
            return replace(state, phase=Phase.FAILED)
        ledger.relay(turn, action.outputs, ReserveForfeit(action.id), whole=False)
        # The split paid nobody and is over, so until a forfeit is signed this can be cancelled.
        ledger.retract(turn, action)
        if INHERITED.has(turn.txn, action.id):
            turn.tell(WALLET, Cancel(action.id))
        return self._enter(state, Phase.REGISTERING)

    def registered(self, state: Checkpoint) -> Checkpoint:
        ledger.relay(self.turn, state.change, Release(state.action), whole=False)
        ledger.funds_moved(self.turn)
        return self._enter(state, Phase.READY)

    def prepared(self, state: Checkpoint, reply: Prepared) -> Checkpoint:
        try:
            tx = Tx.parse(reply.raw)
            offboard.check_prepared(tx, state.order.output, len(state.coins), reply.connectors)
            if OFFBOARD_TXS.get(self.turn.txn, tx.txid) not in (None, state.action):
                raise VerificationError(f"{tx.txid} already answers another offboard")
        except ProtocolError as error:
            return self.stumble(state, Problem.of(error))
        known = any(attempt.txid == tx.txid for attempt in state.attempts)
        new = () if known else (Attempt(tx.txid, reply.raw, reply.connectors),)
        after = replace(state, attempts=state.attempts + new, txid=tx.txid)
        try:
            books.forfeit(self.turn, after)
        except Refused as refusal:  # An input is exiting, or gone.
            return self._refused(state, Problem.of(refusal))
        OFFBOARD_TXS.put(self.turn.txn, tx.txid, state.action)
        spends = tuple(txin.outpoint for txin in tx.inputs)
        watches.file(self.turn, Eventuality(tx.txid, self.turn.address, spends))
        books.take_up(self.turn, after)
        return self._enter(after, Phase.PREPARED)

    def finished(self, state: Checkpoint, raw: bytes) -> Checkpoint:
        try:
            offboard.check_finished(Tx.parse(raw), state.txid)
        except ProtocolError as error:
            return self.stumble(state, Problem.of(error))
        state = _amended(state, replace(state.attempt, raw=raw, signed=True))
        books.take_up(self.turn, state)
        return self._enter(replace(state, since=int(self.turn.now)), Phase.SIGNED)

    def visible(self, state: Checkpoint, txid: str, raw: bytes) -> Checkpoint:
        """Only the scanner's word settles it, since only the scanner can take its word back."""
        turn, again = self.turn, state.phase is Phase.CONFIRMING
        state = replace(state, txid=txid, since=int(turn.now), phase=Phase.CONFIRMING, errors=0)
        state = _amended(state, replace(state.attempt, raw=raw, signed=True))
        books.take_up(turn, state)
        if state.attempt.fate in _VISIBLE:
            return self.run(state)
        turn.tell(SCANNER, LookNow(eager=True))
        if again or self._needed():
            return self.park(state)
        turn.set_timer(TIMER, POLL_SECONDS, Wake())  # Callers wait for the scanner's next look.
        return state

    def rejected(self, state: Checkpoint, rejection: Rejected) -> Checkpoint:
        problem = rejection.problem
        match state.phase:
            case Phase.READY if rejection.number in tuple(offboard.Unspent):
                return books.fail(self.turn, state, problem)
            case Phase.READY:
                held = books.held(self.turn, state)
                if rejection.on_chain and only_crumbs(self.turn.txn, held, rejection.on_chain):
                    return self._without_inputs(state)
                unspent = (coin for coin in held if coin.vtxo.outpoint in rejection.unspent)
                free_expired(self.turn, state.action, unspent, self.policy)
                return self._refused(state, problem)
            case Phase.PREPARED:
                return self.park(replace(state, phase=Phase.READY, errors=0), problem)
            case Phase.CONFIRMING if self.turn.now < state.since + LOST_SECONDS:
                return self.park(state)
            case Phase.CONFIRMING:
                lost = f"{state.txid} has been missing for over an hour ({problem.message})"
                locked = "the operator can still publish it, so its coins stay locked"
                problem = Problem("offboard_lost", f"{lost}; {locked}")
                ledger.warn(self.turn, problem, state.order.inputs)
        return self.park(state, Problem(problem.code, f"{problem.message}; {_EXIT}"))

    def news(self, state: Checkpoint, news: TxNews) -> Checkpoint:
        turn = self.turn
        old = next((attempt for attempt in state.attempts if attempt.txid == news.txid), None)
        if old is None:
            return state
        state = _amended(state, replace(old, fate=news.fate, block=news.block))
        if state.phase is Phase.SETTLED:
            # The tip may lag behind the news, so any block will do to keep a success.
            if self._confirmations(state.attempt) >= min(1, self._needed()):
                return state
            state = books.unsettle(turn, state)
        published = state.phase in (Phase.SIGNED, Phase.CONFIRMING)
        if published and state.attempt.fate in _VISIBLE and news.txid != state.txid:
            return state
        if news.fate in _VISIBLE:
            return self._adopt(state, news.txid)
        if not published or news.txid != state.txid:
            return state
        if rival := next((each for each in state.attempts if each.fate in _VISIBLE), None):
            return self._adopt(state, rival.txid)
        if news.fate is Fate.DEAD:  # Its forfeits are void for good.
            return self._enter(state, Phase.READY)
        return self.run(replace(state, since=int(turn.now))) if old.fate in _VISIBLE else state

    def _adopt(self, state: Checkpoint, txid: str) -> Checkpoint:
        state = replace(state, txid=txid, since=int(self.turn.now))
        books.take_up(self.turn, state)
        return self._enter(state, Phase.CONFIRMING)

    def _enter(self, state: Checkpoint, phase: Phase) -> Checkpoint:
        ledger.park(self.turn, state.action, "")
        return self.run(replace(state, phase=phase, errors=0))

    def _sign(self, state: Checkpoint) -> Checkpoint:
        attempt, count = state.attempt, len(state.coins)
        try:
            tx = Tx.parse(attempt.raw)
            offboard.check_prepared(tx, state.order.output, count, attempt.connectors)
            forfeits = books.forfeit(self.turn, state)
        except ProtocolError as error:
            return self.stumble(state, Problem.of(error))
        except Refused as refusal:
            return self.park(replace(state, phase=Phase.READY, errors=0), Problem.of(refusal))
        self.turn.effect(Finish(attempt.txid, forfeits, state.coins, state.remembered))
        return state

    def _publish(self, state: Checkpoint) -> None:
        attempt = state.attempt
        self.turn.effect(Publish(attempt.txid, attempt.raw if attempt.signed else b""))

    def _refused(self, state: Checkpoint, problem: Problem) -> Checkpoint:
        """No new attempt can be made, and nothing shows that the inputs are unspent."""
        if state.remembered:
            signed = f"forfeits are out for {state.remembered[-1]}, so the coins stay locked"
            problem = Problem(problem.code, f"{problem.message}; {signed}; {_EXIT}")
            ledger.warn(self.turn, problem, state.order.inputs)  # Expiry will start no exit.
            return self.park(state, problem)
        if not state.attempts:
            return books.fail(self.turn, state, problem)
        dispute = Dispute(DisputeCause.OFFBOARD_LOST)
        problem = Problem(problem.code, f"{problem.message}; {dispute}")
        return books.fail(self.turn, state, problem, dispute)

    def _without_inputs(self, state: Checkpoint) -> Checkpoint:
        if state.txid and state.attempt.fate in _VISIBLE:
            self._publish(state)
            return state
        problem = Problem("inputs_gone", "its coins have left the wallet another way")
        return books.fail(self.turn, state, problem)

    def _next_attempt_at(self, state: Checkpoint) -> int:
        began = ledger.get(self.turn.txn, state.action).created_at
        return next_attempt_at(began, len(state.attempts))

    def _needed(self) -> int:
        return self.policy.offboard_depth(TERMS.need(self.turn.txn).network)

    def _confirmations(self, attempt: Attempt) -> int:
        """Zero in the mempool, and below that when it is nowhere."""
        tip = TIP.get(self.turn.txn)
        if attempt.block is None or tip is None:
            return 0 if attempt.fate in _VISIBLE else -1
        depth = max(1, attempt.block.confirmations(tip.header.block.height))
        return max(depth, self._needed()) if attempt.fate is Fate.FINAL else depth


def _amended(state: Checkpoint, new: Attempt) -> Checkpoint:
    attempts = tuple(new if old.txid == new.txid else old for old in state.attempts)
    return replace(state, attempts=attempts)
