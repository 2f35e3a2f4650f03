"""The keeper: it pins the delegate, and sees to it that every coin has a request with it.

A payment voids the request of its coins. So that a run of payments makes no run of requests, the
coins wait for a pass, and passes are some minutes apart unless the node is about to stop.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from arknode.actors.books import delegate_keys, ledger
from arknode.actors.delegation import covering, passing
from arknode.actors.delegation.composing import Composer, fee_output
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import BLOCK, Custody
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import OperationEnded
from arknode.messages.codec import Record
from arknode.messages.delegation import (
    DELEGATION,
    REQUEST,
    CheckDelegate,
    CoinChanged,
    Delegate,
    Delegating,
    Hurry,
    Missed,
    PassDue,
    Renewed,
    RequestAccepted,
    RequestFailed,
    Sending,
    Stop,
    Superseded,
    TermsChanged,
    TryAgain,
    Unsigned,
    Use,
    Waiting,
)
from arknode.messages.errors import Cause, FeeTooHigh, Refused, WatchOnly
from arknode.messages.runtime import ChildFailed, ClockSetBack, EffectFailed, Problem, Started
from arknode.messages.wallet import WALLET, CheckTerms, Closing
from arknode.protocol.outpoint import Outpoint
from arknode.storage.absence import COUNTED_ON
from arknode.storage.backup import stale_problem
from arknode.storage.balance import SCAN
from arknode.storage.coins import VTXOS
from arknode.storage.delegation import AT_WORK, COVERS, MANDATES, WAITING, delegating
from arknode.storage.wallet import TERMS

GATHER_SECONDS = 30
PASS_INTERVAL = 300
CHECK_INTERVAL = 3600
"""How often an idle node asks the delegate whether its key and its fee still stand."""
_FRESH = {"problem": None, "left_out": None, "missed": None, "hurried": True}


class Keeper(PolicyActor):
    kind = DELEGATION
    rank = Rank.STARTER
    singleton = minds_clock = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Delegating" if isinstance(state, Delegating) and state.delegate else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        turn.cause, state = "", delegating(turn.txn)
        if turn.state is None and not isinstance(message, Use | Stop | Started):
            return
        match message:
            case Use(delegate, max_fee):
                self._use(turn, delegate, max_fee)
            case Stop():
                self._leave(turn)
            case Started():
                self._resume(turn)
            case CoinChanged(outpoint):
                covering.review(turn, outpoint, self._composer(turn))
                if WAITING.has(turn.txn, outpoint):
                    self._want_pass(turn)
            case TermsChanged() | Closing() | Hurry():
                self._reconsider(turn)
                if not isinstance(message, TermsChanged):
                    _update(turn, hurried=True)
                if isinstance(message, Hurry):
                    _retry_everything(turn)
                self._want_pass(turn)
            case PassDue() if not state.asking:
                self._begin_pass(turn)
            case Delegate() | EffectFailed(CheckDelegate()):
                self._delegate_answered(turn, message)
            case RequestAccepted() | RequestFailed():
                self._request_answered(turn, message)
            case Missed(outpoints, why) if state.delegate:
                text = f"the delegate has not renewed {len(outpoints)} coin(s) {why}"
                problem = Problem("delegate_missed", text)
                ledger.warn(turn, problem, outpoints)
                _update(turn, missed=problem)
            case Renewed():
                _update(turn, missed=None)
            case OperationEnded(id, problem=failure):
                moves = tuple(move for move in state.moves if move != id)
                _update(turn, moves=moves, left_out=failure or state.left_out)
                self._want_pass(turn)
            case ClockSetBack():
                _retry_everything(turn)
                turn.cancel_timer("pass")
                self._want_pass(turn)
            case ChildFailed(address, reason):
                ledger.warn_of_crashes(turn, address, reason)
            case PassDue() | Missed():
                pass
            case _:
                raise Unexpected(message)

    def _use(self, turn: Turn, delegate: Delegate, max_fee: int | None) -> None:
        if self._policy.custody is Custody.NONE:
            raise WatchOnly.lacking("delegating")
        if problem := stale_problem(turn.txn):
            raise problem.error()
        _check(turn, delegate, self._policy.max_fee_base if max_fee is None else max_fee)
        cap = delegate.fee if max_fee is None else max_fee
        _update(turn, delegate=delegate, max_fee=cap, **_FRESH)
        delegate_keys.use(turn, delegate.key)
        self._reconsider(turn)
        for key in list(VTXOS.keys(turn.txn)):
            covering.review(turn, Outpoint(key), self._composer(turn))
        _retry_everything(turn)
        self._want_pass(turn)

    def _leave(self, turn: Turn) -> None:
        txn = turn.txn
        if self._policy.custody is Custody.NONE and turn.state is None:
            raise WatchOnly.lacking("taking coins back from a delegate")
        for mandate in list(MANDATES.values(txn)):
            covering.set_aside(turn, mandate, Superseded())
        for key in list(COVERS.keys(txn)):
            covering.uncover(txn, Outpoint(key))
        for key in [key for key, coin in VTXOS.items(txn) if coin.vtxo.lock.delegate]:
            WAITING.put(txn, key, Waiting())
        delegate_keys.stop(turn)
        _update(turn, delegate=None, **_FRESH)
        self._want_pass(turn)

    def _resume(self, turn: Turn) -> None:
        """A check of a batch starts again when the receiver next asks."""
        for address in list(AT_WORK.keys(turn.txn)):
            AT_WORK.delete(turn.txn, address)
            if address.startswith(f"{REQUEST}/"):
                turn.tell(address, TryAgain())
        if turn.state is None:
            return
        _update(turn, asking=False, hurried=False)
        turn.cancel_timer("pass")
        for key, row in list(WAITING.items(turn.txn)):
            if 0 < row.not_before <= turn.now:  # Even a node that runs for one command tries them.
                WAITING.put(turn.txn, key, replace(row, not_before=0))
        if self._policy.automatic:
            self._pass_in(turn, 0)

    def _reconsider(self, turn: Turn) -> None:
        """Set aside the requests that the present terms, or the delegate's, have made void."""
        if composer := self._composer(turn):
            for mandate in list(MANDATES.values(turn.txn)):
                if covering.counts(turn.txn, mandate):
                    covering.reconsider(turn, mandate, composer)
            _update(turn, terms=composer.terms)

    def _want_pass(self, turn: Turn) -> None:
        state = delegating(turn.txn)
        calm = max(GATHER_SECONDS, state.passed_at + PASS_INTERVAL - turn.now)
        if not state.hurried:
            self._pass_in(turn, min(calm, PASS_INTERVAL))
        elif not state.asking:
            self._begin_pass(turn)

    def _pass_in(self, turn: Turn, seconds: float) -> None:
        at = int(turn.now + seconds)
        if not (turn.has_timer("pass") and delegating(turn.txn).next_pass <= at):
            turn.set_timer("pass", seconds, PassDue())
            _update(turn, next_pass=at)

    def _begin_pass(self, turn: Turn) -> None:
        delegate = delegating(turn.txn).delegate
        if delegate and self._policy.custody is not Custody.NONE:
            turn.effect(CheckDelegate(delegate.url))
            _update(turn, asking=True)
        else:
            self._pass(turn)

    def _delegate_answered(self, turn: Turn, answer: Delegate | EffectFailed) -> None:
        _update(turn, asking=False)
        state, failed = delegating(turn.txn), isinstance(answer, EffectFailed)
        asked = answer.effect if isinstance(answer, EffectFailed) else answer
        assert isinstance(asked, CheckDelegate | Delegate)
        if state.delegate is None or asked.url != state.delegate.url:
            return self._begin_pass(turn)
        if isinstance(answer, EffectFailed):
            problem: Problem | None = Problem("delegate_unreachable", answer.problem.message)
        else:
            problem = _objection(turn, state, answer)
        if problem:
            ledger.warn(turn, problem)
        _update(turn, problem=problem, delegate=state.delegate if problem else answer)
        if not failed and (answer != state.delegate or state.terms != TERMS.need(turn.txn)):
            self._reconsider(turn)
        return self._pass(turn)

    def _pass(self, turn: Turn) -> None:
        txn, state = turn.txn, delegating(turn.txn)
        keyless = self._policy.custody is Custody.NONE
        if keyless or state.problem or SCAN.has(txn, "") or stale_problem(txn):
            for key, row in list(WAITING.items(txn)):
                if row.not_before <= turn.now:
                    WAITING.put(txn, key, replace(row, not_before=int(turn.now) + BLOCK // 2))
        else:
            work = passing.Pass(
                turn, self._policy, self._composer(turn), state.requests, list(state.moves)
            )
            work.run()
            left_out = work.problem or (None if WAITING.is_empty(txn) else state.left_out)
            _update(turn, requests=work.serial, moves=tuple(work.moves), left_out=left_out)
        state = delegating(txn)
        soonest = min((row.not_before for row in WAITING.values(txn)), default=None)
        is_more = soonest is not None and soonest <= turn.now
        _update(
            turn, passed_at=int(turn.now), hurried=state.hurried and (is_more or bool(state.moves))
        )
        if is_more:
            self._pass_in(turn, 0 if len(state.moves) < passing.MOVES_AT_ONCE else PASS_INTERVAL)
        elif soonest is not None or state.delegate:
            wait = CHECK_INTERVAL if soonest is None else soonest - turn.now
            self._pass_in(turn, min(wait, BLOCK if state.problem else CHECK_INTERVAL))

    def _request_answered(self, turn: Turn, answer: RequestAccepted | RequestFailed) -> None:
        mandate = MANDATES.get(turn.txn, answer.id)
        if mandate is None or not covering.counts(turn.txn, mandate):
            return
        if isinstance(answer, RequestAccepted):
            covering.count_on(turn.txn, mandate)
            if WAITING.is_empty(turn.txn):
                _update(turn, left_out=None)
            return
        _update(turn, left_out=answer.problem)
        text = f"{len(mandate.coins)} coin(s) are not delegated: {answer.problem.message}"
        ledger.warn(turn, Problem("not_delegated", text))
        if answer.for_good:
            covering.set_aside(turn, mandate, Superseded())
            covering.put_off(turn, mandate.outpoints, mandate.tries + 1)
            turn.tell(WALLET, CheckTerms())  # The delegate may know of newer ones.
            self._pass_in(turn, covering.RETRY.delay(mandate.tries + 1))

    def _composer(self, turn: Turn) -> Composer | None:
        delegate = delegating(turn.txn).delegate
        return covering.composer_for(turn, delegate, self._policy) if delegate else None


def _check(turn: Turn, delegate: Delegate, cap: int) -> None:
    if delegate.fee > cap:
        message = f"the delegate asks {delegate.fee} sat for each request, over the cap of {cap}"
        raise FeeTooHigh(f"{message}: `arknode delegate use --max-fee` raises that")
    with ledger.refusing():
        fee_output(delegate, TERMS.need(turn.txn))


def _objection(turn: Turn, state: Delegating, found: Delegate) -> Problem | None:
    assert state.delegate
    if found.key != state.delegate.key:
        message = f"the delegate at {found.url} has a new key, {found.key.hex()}"
        remedy = "if you trust it, run `arknode delegate use` again"
        return Problem("delegate_changed", f"{message}: {remedy}")
    try:
        _check(turn, found, state.max_fee)
    except Refused as refusal:
        prefix = "" if refusal.code == Cause.FEE_TOO_HIGH else "the delegate cannot be paid: "
        return Problem("delegate_changed", prefix + refusal.message)
    return None


def _retry_everything(turn: Turn) -> None:
    for key, row in list(WAITING.items(turn.txn)):
        WAITING.put(turn.txn, key, replace(row, not_before=0))
    for mandate in MANDATES.values(turn.txn):
        if isinstance(mandate.phase, Unsigned | Sending):
            turn.call(f"{REQUEST}/{mandate.id}", TryAgain())


def _update(turn: Turn, **changes: Any) -> None:
    _store(turn, replace(delegating(turn.txn), **changes))


def _store(turn: Turn, state: Delegating) -> None:
    if state == turn.state:
        return
    turn.become(state)
    if state.delegate and not (state.problem or state.missed):
        COUNTED_ON.put(turn.txn, "")
    else:
        COUNTED_ON.delete(turn.txn, "")
