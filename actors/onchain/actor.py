"""The on-chain wallet's spender: owns each of our transactions from its order until it is final."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.onchain import books, bumping, importing, planning, sending, starting, versions
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Action, Resume, Stage
from arknode.messages.bump import Bump, Weigh, Weighed
from arknode.messages.codec import Record
from arknode.messages.errors import Cause, NotFound, Refused
from arknode.messages.onchain import (
    NEEDED_FOR_EXIT,
    ONCHAIN,
    EstimateFee,
    FeeEstimated,
    Hasten,
    ImportCoins,
    LoopDue,
    MoveImported,
    Phase,
    Prove,
    Proved,
    Reclaim,
    Reject,
    SendAll,
    Sign,
    SignAgain,
    Signed,
    SignedPsbt,
    Spend,
    SpendOnchain,
    Staged,
    Transact,
    Verdict,
)
from arknode.messages.runtime import EffectFailed, Problem, Started
from arknode.messages.scanner import TxNews
from arknode.messages.wallet import Begin, Commit
from arknode.protocol.errors import ProtocolError
from arknode.protocol.external import take_signatures
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.storage.onchain import (
    SPENDS,
    cancellable,
    last_seen,
    reclaimable,
    spend_with_version,
    spends_in,
)


class Onchain(PolicyActor):
    """One address serves every spend, since rejecting one may have to undo many in one turn."""

    kind = ONCHAIN
    rank = Rank.OPERATION
    singleton = True

    def receive(self, turn: Turn, message: Record) -> Record | None:
        with ledger.refusing():
            reply = self._answer(turn, message)
        cause, turn.cause = turn.cause, ""
        sending.keep_timers(turn)
        turn.cause = cause
        return reply

    def _answer(self, turn: Turn, message: Record) -> Action | None:
        match message:
            case Begin(Action(request=SpendOnchain() as request) as action):
                return starting.begin(turn, action, request, self._policy)
            case Begin(Action(request=ImportCoins() as request) as action):
                return importing.store(turn, action, request, self._policy)
            case Begin(Action(request=Bump() as request) as action):
                return bumping.by_hand(turn, action, request, self._policy)
            case Hasten():
                bumping.weigh_fee_coins(turn, message)
            case Weighed(families, Hasten() as wanted):
                bumping.for_exit(turn, families, wanted)
            case Reclaim(id, rate):
                turn.cause = id
                if id in reclaimable(turn.txn):
                    _give_way(turn, SPENDS.need(turn.txn, id))
                elif id in cancellable(turn.txn):
                    with contextlib.suppress(ProtocolError):  # The fee would eat it.
                        versions.cancel(turn, SPENDS.need(turn.txn, id), rate)
            case Transact():
                return starting.transact(turn, message, self._policy)
            case SignedPsbt(data):
                return _take_psbt(turn, Psbt.parse(data))
            case Reject(id):
                return _reject(turn, ledger.get(turn.txn, id))
            case Commit(id):
                raise Refused(f"operation {id} goes on once it has its signed PSBT", "unsigned")
            case Abandon(id):
                if spend := SPENDS.get(turn.txn, id):
                    books.reject(
                        turn, spend, Problem(Cause.CANCELLED, f"operation {id} was given up")
                    )
            case MoveImported(id):
                importing.move(turn, ledger.get(turn.txn, id))
            case LoopDue(phase):
                sending.run_loop(turn, phase)
            case Resume(restarted):
                due = (Phase.TRIED,) if restarted else (Phase.TRIED, Phase.QUEUED)
                spends = [spend for phase in due for spend in spends_in(turn.txn, phase)]
                sending.send(turn, spends, awaited=True)
            case _:
                self._take_result(turn, message)
        return None

    def _take_result(self, turn: Turn, message: Record) -> None:
        match message:
            case FeeEstimated(rate):
                for waiting in spends_in(turn.txn, Phase.PRICING):
                    self._price(turn, waiting, rate)
            case EffectFailed(EstimateFee(), problem):
                for waiting in spends_in(turn.txn, Phase.PRICING):
                    books.reject(turn, waiting, problem)
            case Signed(id, raw):
                if spend := _unsigned(turn, id, Tx.parse(raw).txid):
                    sending.signed(turn, spend, raw)
            case Staged(id, psbt):
                if spend := _unsigned(turn, id, Psbt.parse(psbt).txid):
                    books.advance(turn, spend, Stage.PREPARED)
                    books.wait(turn, replace(spend, phase=Phase.STAGED, psbt=psbt))
            case EffectFailed(Sign(failed), problem) if problem.is_signers:
                if _unsigned(turn, failed.action, failed.txid):
                    ledger.park(turn, failed.action, "the signer", problem)
                    again = SignAgain(failed.action, failed.txid)
                    turn.set_timer(f"sign:{failed.action}", problem.retry_after, again)
            case SignAgain(id, txid):
                if spend := _unsigned(turn, id, txid):
                    turn.effect(Sign(spend))
            case EffectFailed(Sign(failed), problem):
                spend = _unsigned(turn, failed.action, failed.txid)
                if spend and not sending.fall_back(turn, spend, problem):
                    books.reject(turn, spend, problem)
            case Verdict(txid):
                if (spend := _concerning(turn, txid)) and spend.txid == txid:
                    sending.judge(turn, spend, message)
            case EffectFailed(SendAll(txs), problem):
                for raw in txs:
                    self._take_result(turn, Verdict(Tx.parse(raw).txid, problem))
            case TxNews(txid):
                if spend := _concerning(turn, txid):
                    sending.hear(turn, spend, message)
            case Proved():
                sending.proved(turn, message)
            case Started():
                pass  # If there is work, the wallet says to resume it.
            case EffectFailed(Prove() | Weigh()):
                pass  # It is asked again, and the scanner warns of a source that is down.
            case _:
                raise Unexpected(message)

    def _price(self, turn: Turn, spend: Spend, rate: float) -> None:
        turn.cause = spend.action
        try:
            with turn.atomic(), ledger.refusing():
                action = ledger.get(turn.txn, spend.action)
                starting.build(turn, action, spend, rate, self._policy)
        except Refused as refusal:
            books.reject(turn, spend, Problem.of(refusal))


def _concerning(turn: Turn, txid: str) -> Spend | None:
    spend = spend_with_version(turn.txn, txid)
    turn.cause = spend.action if spend else ""
    return spend


def _unsigned(turn: Turn, id: str, txid: str) -> Spend | None:
    """None if it ended or changed while the signer worked: that signature is thrown away."""
    spend = SPENDS.get(turn.txn, id)
    return spend if spend and (spend.phase, spend.txid) == (Phase.SIGNING, txid) else None


def _give_way(turn: Turn, spend: Spend) -> None:
    message = f"operation {spend.action} was still unsigned when an exit needed its coins for fees"
    problem = Problem(NEEDED_FOR_EXIT, message)
    books.reject(turn, spend, problem)
    ledger.warn(turn, problem)


def _take_psbt(turn: Turn, psbt: Psbt) -> Action:
    spend = _concerning(turn, psbt.txid)
    if spend is None or not spend.order.external:
        raise NotFound(f"no operation waits for a PSBT of transaction {psbt.txid}; was it changed?")
    if spend.phase in (Phase.DROPPED, Phase.SIGNING) or spend.txid != psbt.txid:
        raise Refused(f"operation {spend.action} is not waiting for its PSBT", "too_late")
    tx = take_signatures([*map(planning.coin_of, spend.coins)], Tx.parse(spend.raw), psbt)
    if spend.phase in (Phase.STAGED, Phase.INTERNAL) and not Tx.parse(spend.raw).has_witness:
        sending.signed(turn, spend, tx.serialize())
    return ledger.get(turn.txn, spend.action)


def _reject(turn: Turn, action: Action) -> Action:
    spend, turn.cause = SPENDS.get(turn.txn, action.id), action.id
    if spend is None and action.parts:
        spend = SPENDS.get(turn.txn, action.parts[0])
    if spend is None:
        raise Refused(f"operation {action.id} has no open on-chain transaction", "too_late")
    unsent = spend.phase in (Phase.SIGNING, Phase.STAGED)
    if unsent and sending.fall_back(turn, spend, Problem("rejected", "it was given up")):
        ledger.park(turn, spend.action, ledger.get(turn.txn, spend.action).parked)
        return ledger.get(turn.txn, action.id)
    if spend.cancels:
        raise Refused(f"the payee of operation {action.id} may hold its transaction", "too_late")
    if spend.phase is not Phase.DROPPED and (seen := last_seen(turn.txn, spend)):
        raise Refused(f"its other transaction, {seen[0].txid}, has been accepted", "too_late")
    if spend.phase is Phase.TRIED and not spend.refusal:
        raise Refused(f"the chain source has not refused transaction {spend.txid}", "too_late")
    if spend.phase is not Phase.DROPPED:
        reason = spend.refusal.message if spend.refusal else "it was never sent"
        books.reject(turn, spend, Problem("rejected", f"it was given up: {reason}"))
    return ledger.get(turn.txn, action.id)
