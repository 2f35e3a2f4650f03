"""The indexer's claims that wait to be verified, and what each verdict does to the wallet."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from arknode.actors import holdings, ledger, transfers
from arknode.actors.policy import Policy
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.actions import Action, Kind, Payment, Stage, Status
from arknode.messages.coins import AUTO, Coin, Expired, Live
from arknode.messages.errors import Refused
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import CheckDue, Incoming, Verdict
from arknode.messages.round import Output
from arknode.messages.runtime import Problem
from arknode.messages.transfer import Plan, Session, Step
from arknode.messages.vtxo import Amend, Release, SpentElsewhere
from arknode.protocol.errors import ProtocolError
from arknode.storage.actions import ACTIONS, CLAIMS, ENDED_TRANSFERS, INCOMING, INCOMING_DUE
from arknode.storage.ancestry import put_provenance
from arknode.storage.coins import ENDED_VTXOS, VTXOS
from arknode.storage.txn import Txn, View, ordinal

BATCH = 128
ATTEMPTS = backoff(0.5, 3600, attempts=20)
_PATIENT = ("operator_unreachable", "chain_unreachable", "unreachable", "busy")
"""Trouble that says nothing about the coin, and so never uses up its attempts."""
_QUIET_ATTEMPTS = 2  # An indexer or chain source often lags by a moment.


def is_news(view: View, vtxo: IndexedVtxo) -> bool:
    if find_own(view, vtxo.script) is None or ENDED_VTXOS.has(view, vtxo.outpoint):
        return False
    if VTXOS.has(view, vtxo.outpoint):
        return vtxo.spent
    return not vtxo.spent or bool(vtxo.ark_txid)


def note(turn: Turn, vtxos: Iterable[IndexedVtxo]) -> None:
    for vtxo in vtxos:
        if not is_news(turn.txn, vtxo) or _is_in_hand(turn.txn, vtxo):
            continue
        known = INCOMING.get(turn.txn, vtxo.outpoint)
        if known is None or known.vtxo != vtxo:
            _put(turn.txn, Incoming(vtxo, int(turn.now)))


def retry_all(turn: Turn) -> None:
    for incoming in INCOMING.values(turn.txn):
        _put(turn.txn, replace(incoming, due=int(turn.now)))


def take_due(turn: Turn) -> tuple[IndexedVtxo, ...]:
    """The next claims to check, oldest coin first. With none due, set a timer for the next."""
    due: list[IndexedVtxo] = []
    for key in INCOMING_DUE.keys(turn.txn):
        at, outpoint = key.split(" ")
        if len(due) == BATCH or int(at, 16) > turn.now:
            if not due:
                turn.set_timer("check", int(at, 16) - turn.now, CheckDue())
            break
        due.append(INCOMING.need(turn.txn, outpoint).vtxo)
    return tuple(sorted(due, key=lambda vtxo: vtxo.created_at))


def conclude(turn: Turn, verdicts: Iterable[Verdict], policy: Policy) -> None:
    for verdict in verdicts:
        vtxo, problem = verdict.judged, verdict.problem
        incoming = INCOMING.get(turn.txn, vtxo.outpoint)
        if incoming is None:
            continue
        if problem is None:
            try:
                with turn.atomic():
                    _apply(turn, vtxo, verdict, policy)
            except (ProtocolError, Refused) as error:
                problem = Problem.of(error)
            except LookupError:  # It builds on a coin of this batch that was not stored.
                problem = Problem("ancestor_missing", "one of its ancestors was refused")
        turn.cause = ""
        if incoming.vtxo != vtxo:
            continue  # The indexer has said more meanwhile.
        if problem:
            _put_off(turn, incoming, problem)
        else:
            _remove(turn.txn, vtxo.outpoint)


def _is_in_hand(view: View, vtxo: IndexedVtxo) -> bool:
    """An output that one of our own operations will account for, or an input that it spent."""
    if CLAIMS.has(view, vtxo.outpoint):
        return True
    by = vtxo.ark_txid or vtxo.settled_by
    coin = VTXOS.get(view, vtxo.outpoint) if by else None
    action = ACTIONS.get(view, coin.holder) if coin and coin.holder else None
    return bool(action and action.txid == by)


def _apply(turn: Turn, vtxo: IndexedVtxo, verdict: Verdict, policy: Policy) -> None:
    if _is_in_hand(turn.txn, vtxo):
        return
    if verdict.provenance:
        put_provenance(turn.txn, verdict.provenance)
        for txid in verdict.provenance.commitments:
            holdings.watch_commitment(turn, txid, policy.final_confirmations)
        turn.cause = holdings.receipt_id(vtxo.outpoint)
        holdings.take(turn, vtxo.outpoint, Output(vtxo.amount, vtxo.script, payment=True))
    coin = VTXOS.get(turn.txn, vtxo.outpoint)
    if coin and verdict.unfinished:
        _adopt(turn, verdict.unfinished)
    elif coin and verdict.spent_by:
        _debit(turn, coin, verdict.spent_by)


def _debit(turn: Turn, coin: Coin, txid: str) -> None:
    outpoint = coin.vtxo.outpoint
    if coin.holder not in ("", AUTO) and not ledger.get(turn.txn, coin.holder).parked:
        raise Refused(f"operation {coin.holder} has yet to settle {outpoint}", "busy")
    ledger.relay(turn, [outpoint], SpentElsewhere(txid))
    action = Action(turn.fresh_id(), Kind.SPENT_ELSEWHERE, int(turn.now), stage=Stage.COMMITTED)
    ledger.finish(turn, replace(action, amount=-coin.vtxo.amount, inputs=(outpoint,), txid=txid))


def _adopt(turn: Turn, plan: Plan) -> None:
    """Finish a payment that we signed and then lost track of, or wrongly gave up on."""
    coins = [VTXOS.get(turn.txn, coin.outpoint) for coin in plan.inputs]
    if not all(coin and coin.holder in ("", AUTO) for coin in coins):
        if not any(coin and coin.holder not in ("", AUTO) for coin in coins):
            return  # The last of its inputs to be verified takes it up.
        raise Refused("an input of an unfinished payment is in use", "busy")
    ledger.relay(turn, (coin.outpoint for coin in plan.inputs), Release(AUTO))
    ledger.relay(turn, (coin.outpoint for coin in plan.inputs), Amend(dispute=""))
    earlier = ENDED_TRANSFERS.get(turn.txn, transfers.build(plan).txid)
    action = ledger.get(turn.txn, earlier.action) if earlier else None
    if action is None or action.status is not Status.FAILED:
        paid = tuple(Payment("", out.script, out.amount) for out in plan.outputs if out.payment)
        action = Action(turn.fresh_id(), Kind.SEND, int(turn.now), payments=paid)
    turn.cause = action.id
    action = replace(action, status=Status.PENDING, problem=None)
    transfers.open_transfer(turn, action, Session(action.id, plan, Step.SUBMITTING, submits=1))


def _put_off(turn: Turn, incoming: Incoming, problem: Problem) -> None:
    outpoint, attempts = incoming.vtxo.outpoint, incoming.attempts + 1
    patient = problem.code in _PATIENT
    delay = min(ATTEMPTS.delay(attempts), 60 if patient else 3600)
    due = None if ATTEMPTS.gives_up(attempts) and not patient else math.ceil(turn.now + delay)
    _put(turn.txn, Incoming(incoming.vtxo, due, attempts, problem))
    if patient or attempts <= _QUIET_ATTEMPTS:
        return
    coin = VTXOS.get(turn.txn, outpoint)
    if coin is None:
        reason = f"a payment of {incoming.vtxo.amount} sat is not credited: {problem.message}"
    else:
        reason = f"the operator calls {outpoint} spent, but shows no proof: {problem.message}"
        if isinstance(coin.state, Live | Expired):
            ledger.relay(turn, [outpoint], Amend(dispute=reason))
    ledger.warn(turn, Problem(problem.code, reason), (outpoint,))


def _put(txn: Txn, incoming: Incoming) -> None:
    outpoint = incoming.vtxo.outpoint
    _remove(txn, outpoint)
    INCOMING.put(txn, outpoint, incoming)
    if incoming.due is not None:
        INCOMING_DUE.put(txn, f"{ordinal(incoming.due)} {outpoint}")


def _remove(txn: Txn, outpoint: str) -> None:
    if old := INCOMING.get(txn, outpoint):
        INCOMING.delete(txn, outpoint)
        INCOMING_DUE.delete(txn, f"{ordinal(old.due or 0)} {outpoint}")
