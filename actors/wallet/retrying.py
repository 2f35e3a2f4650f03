"""What the wallet does with an action that comes back unsigned: wait, narrow it down, or retry."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules.selection import note_refusal
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import mirroring, operations, outage, paying
from arknode.actors.wallet.postponing import CLOCK_DOUBT, Wait, pinned, postpone
from arknode.messages.actions import Action, Kind, Stage, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.coins import AUTO
from arknode.messages.errors import Refused
from arknode.messages.mirror import MIRROR_BEHIND
from arknode.messages.round import Refusal
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Release, ReserveForfeit
from arknode.messages.wallet import (
    WALLET,
    Board,
    Leave,
    QueueStalled,
    Refresh,
    Request,
    Returned,
    Send,
)
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import QUEUE, awaits_shares
from arknode.storage.backup import INHERITED
from arknode.storage.tokens import check_charge
from arknode.storage.wallet import expiry_gap, note_expiry_gap

POSTPONED_PATIENCE = 12 * BLOCK
"""Payments that were put off wake together, and the change of a round takes a block."""


def take_back(turn: Turn, returned: Returned, policy: Policy) -> None:
    """Free an action's coins; and, if another try makes sense, compose it again from scratch."""
    action = ledger.get(turn.txn, returned.action)
    if action.status is not Status.PENDING or action.owner != WALLET or awaits_shares(action):
        return
    turn.cause, problem = action.id, returned.problem
    if INHERITED.has(turn.txn, action.id):  # Another try could take other coins, and pay twice.
        ledger.fail(turn, action, OUTCOME_UNKNOWN)
    elif problem is None or (problem.code == MIRROR_BEHIND and mirroring.can_wait(action.request)):
        _try_again(turn, action, policy)
    elif problem.retry_after:
        # A refresh must not share its next intent with a payment that nobody may ever approve.
        apart = problem.is_signers and action.kind is Kind.REFRESH
        postpone(turn, action, Wait.told(turn.now + apart, problem))
    elif returned.refusal and _get_around(turn, action, returned.refusal, problem, policy):
        pass
    elif outage.is_no_news(turn, action, problem):
        ledger.fail(turn, action, problem)
    elif returned.retry and action.tries + 1 < policy.round_tries:
        _try_again(turn, replace(action, tries=action.tries + 1), policy)
    else:
        if returned.refusal:
            named = [coin for coin in action.inputs if coin == returned.refusal.coin]
            note_refusal(turn, named or action.inputs)
        outage.note_failure(turn, action, problem)
        ledger.fail(turn, action, problem)


def _get_around(
    turn: Turn, action: Action, refusal: Refusal, problem: Problem, policy: Policy
) -> bool:
    """Go on without what the operator refused, if anything is left. None of this counts as a try.

    It ends all the same, since each intent that follows is smaller or comes later.
    """
    if refusal.expiry_gap:
        known = expiry_gap(turn.txn, turn.now)
        note_expiry_gap(turn.txn, refusal.expiry_gap, turn.now)
        if known:  # We allowed for it, so the operator's clock is behind ours.
            wait = Wait(int(turn.now) + CLOCK_DOUBT, Problem("too_young", problem.message))
            postpone(turn, action, wait)
        else:
            _try_again(turn, action, policy)
        return True
    is_ours = refusal.coin in action.inputs
    divisible = isinstance(action.request, Board | Refresh | Leave) and len(action.inputs) > 1
    if is_ours and divisible:
        note_refusal(turn, [bad := Outpoint(refusal.coin)])
        _try_again(turn, replace(action, skipped={**action.skipped, bad: problem}), policy, bad)
    elif refusal.shared and not is_ours:
        _try_again(turn, action, policy, apart=divisible and not refusal.coin)
    elif divisible:
        _try_again(turn, action, policy, apart=True)
    else:
        return False
    return True


def serve_queue(turn: Turn, policy: Policy) -> None:
    """First come, first served: a payment that must wait on keeps the rest behind it."""
    served = False
    for _, id in QUEUE.items(turn.txn):
        turn.cause = id
        tried = _try_again(turn, ledger.get(turn.txn, id), policy)
        if tried.stage is Stage.QUEUED and tried.status is Status.PENDING:
            break
        served = True
    turn.cause = ""
    if QUEUE.is_empty(turn.txn):
        turn.cancel_timer(paying.QUEUE_TIMER)
    elif served or not turn.has_timer(paying.QUEUE_TIMER):
        turn.set_timer(paying.QUEUE_TIMER, policy.change_wait_seconds, QueueStalled())


def give_up_queue(turn: Turn, policy: Policy) -> None:
    for _, id in QUEUE.items(turn.txn):
        action = ledger.get(turn.txn, id)
        patience = POSTPONED_PATIENCE if action.not_before else policy.change_wait_seconds
        overdue = turn.now >= max(action.created_at, action.not_before) + patience
        if overdue or turn.now < action.created_at - patience:  # Or the clock was set back.
            message = f"the change that it needs did not come within {patience:g} s"
            ledger.fail(turn, action, Problem("funds_locked", message))
    serve_queue(turn, policy)


def _try_again(
    turn: Turn, action: Action, policy: Policy, without: str = "", apart: bool = False
) -> Action:
    request, wanted = action.request, action.inputs
    assert isinstance(request, Request), "only requested actions are handed back"
    if isinstance(request, Refresh) and not wanted:  # It held nothing while it waited.
        found = (coins.VTXOS.get(turn.txn, outpoint) for outpoint in request.vtxos)
        wanted = tuple(coin.vtxo.outpoint for coin in found if coin and coin.holder in ("", AUTO))
        if not wanted:
            return _needless(turn, action)
    if not isinstance(request, Send):
        request = pinned(request, tuple(coin for coin in wanted if coin != without))
    afresh = replace(action, inputs=(), parked="", least_fee=0 if without else action.least_fee)
    try:
        with turn.atomic():
            ledger.release(turn, action)
            again = operations.start(turn, afresh, request, policy, apart)
            check_charge(turn.txn, again)
    except Refused as refusal:
        return ledger.fail(turn, action, Problem.of(refusal))
    if action.kind is Kind.REFRESH:
        _back_off(turn, action.inputs)
    return (
        again if again.id == action.id else _needless(turn, replace(afresh, problem=again.problem))
    )


def _needless(turn: Turn, action: Action) -> Action:
    note = "its coins are spent, or are in the hands of another operation"
    return ledger.cancel(turn, ledger.retract(turn, replace(action, note=note)))


def _back_off(turn: Turn, tried: tuple[Outpoint, ...]) -> None:
    """Those that the new try has left out have failed, and would otherwise ask again at once."""
    found = (coins.VTXOS.get(turn.txn, outpoint) for outpoint in tried)
    free = (coin for coin in found if coin and not coin.holder)
    left_out = [coin.vtxo.outpoint for coin in free if coin.refresh_after <= turn.now]
    ledger.relay(turn, left_out, ReserveForfeit(AUTO), whole=False)
    ledger.relay(turn, left_out, Release(AUTO, refresh_failed=True), whole=False)
