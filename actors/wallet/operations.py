"""The life of a request inside the wallet: its key, its start, its retries and its cancellation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from arknode.actors import ledger
from arknode.actors.lapsing import is_beyond_refresh
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import paying, settling
from arknode.messages.actions import Abandon, Action, Event, Kind, Stage, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.coins import AUTO, Coin
from arknode.messages.errors import InvalidInput, Refused
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Release, ReserveForfeit
from arknode.messages.wallet import (
    WALLET,
    Begin,
    Board,
    Commit,
    Gathered,
    Instead,
    Leave,
    QueueStalled,
    Refresh,
    Request,
    Returned,
    Send,
    Submit,
)
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import QUEUE, with_parts
from arknode.storage.backup import INHERITED
from arknode.storage.balance import Shelf

MAX_KEY_BYTES = 256
GATHERED_AT_ONCE = 1_000


def submit(turn: Turn, message: Submit, policy: Policy) -> Action:
    request, key = message.request, message.key
    if len(key.encode()) > MAX_KEY_BYTES:
        raise InvalidInput(f"an idempotency key has at most {MAX_KEY_BYTES} bytes")
    if known := ledger.bound_to(turn.txn, key, request):
        return known
    blank = Action(turn.fresh_id(), request.KIND, int(turn.now), WALLET, key=key)
    blank = replace(blank, label=message.label, request=request, max_fee=message.max_fee)
    with turn.atomic(keep=not message.dry_run):
        turn.cause = "" if message.dry_run else blank.id
        action = start(turn, blank, request, policy)
        if action.id:
            ledger.bind(turn, key, request, action)
        if message.dry_run:
            action = with_parts(turn.txn, action)
    return replace(action, id="", parts=()) if message.dry_run else action


def start(turn: Turn, action: Action, request: Request, policy: Policy) -> Action:
    with ledger.refusing():
        match request:
            case Board():
                return settling.board(turn, action, request, policy)
            case Refresh():
                return settling.refresh(turn, action, request, policy)
            case Leave():
                return settling.leave(turn, action, request, policy)
            case Send():
                return paying.send(turn, action, request, policy)
        answer = turn.call(request.PLANNER, Begin(action))
        if isinstance(answer, Instead):
            action = replace(action, request=answer.request, note=answer.note)
            action = start(turn, action, answer.request, policy)
            if action.status is Status.FAILED and action.problem:
                raise action.problem.refusal()  # As its planner would have, leaving nothing.
            return action
        assert isinstance(answer, Action), "a planner answers with its action or another request"
        return answer


def commit(turn: Turn, id: str) -> Action:
    action = ledger.get(turn.txn, id)
    turn.cause = action.id
    if action.status is Status.CANCELLED:
        raise Refused(f"operation {id} was aborted, so it cannot be committed", "too_late")
    if action.status is Status.PENDING and action.stage is Stage.PREPARED:
        turn.call(action.owner, Commit(id))
    return ledger.get(turn.txn, id)


def cancel(turn: Turn, id: str) -> Action:
    action = ledger.get(turn.txn, id)
    turn.cause = action.id
    if INHERITED.has(turn.txn, id):
        action = replace(action, problem=OUTCOME_UNKNOWN)
    cancelled = ledger.cancel(turn, action)
    if action.status is Status.PENDING and action.owner != WALLET:
        turn.call(action.owner, Abandon(id))
    return cancelled


def take_back(turn: Turn, returned: Returned, policy: Policy) -> None:
    """Free an action's coins; and, if another try makes sense, compose it again from scratch."""
    action = ledger.get(turn.txn, returned.action)
    if action.status is not Status.PENDING or action.owner != WALLET:
        return
    turn.cause, problem = action.id, returned.problem
    tries = action.tries + (problem is not None)
    if INHERITED.has(turn.txn, action.id):  # Another try could take other coins, and pay twice.
        ledger.fail(turn, action, OUTCOME_UNKNOWN)
    elif problem and (not returned.retry or tries >= policy.round_tries):
        ledger.fail(turn, action, problem)
    else:
        _try_again(turn, replace(action, tries=tries), policy)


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
    message = f"the change that it needs did not come within {policy.change_wait_seconds:g} s"
    for _, id in QUEUE.items(turn.txn):
        action = ledger.get(turn.txn, id)
        if turn.now >= action.created_at + policy.change_wait_seconds:
            ledger.fail(turn, action, Problem("funds_locked", message))
    serve_queue(turn, policy)


def refresh_asking(turn: Turn, policy: Policy) -> None:
    """Refresh together the VTXOs that have asked. Only the fee cap can stand in their way."""
    asking = tuple(islice(coins.shelved(turn.txn, Shelf.ASKING), GATHERED_AT_ONCE))
    if not asking:
        return
    if waiting := _refreshable(turn, asking):
        _refresh_together(turn, waiting, policy)
    ledger.relay(turn, asking, Release(AUTO, refresh_failed=True), whole=False)
    if len(asking) == GATHERED_AT_ONCE:
        turn.set_timer("gather", 0, Gathered())


def _refreshable(turn: Turn, outpoints: Iterable[Outpoint]) -> list[Coin]:
    found = (coins.VTXOS.need(turn.txn, outpoint) for outpoint in outpoints)
    return [coin for coin in found if not is_beyond_refresh(turn.txn, coin)]


def _refresh_together(turn: Turn, waiting: list[Coin], policy: Policy) -> None:
    asking = tuple(coin.vtxo.outpoint for coin in waiting)
    if new := [coin.vtxo for coin in waiting if not coin.refresh_failures]:
        outpoints = tuple(vtxo.outpoint for vtxo in new)
        amount = sum(vtxo.amount for vtxo in new)
        ledger.emit(turn, Event(0, "expiring", 0, amount=amount, outpoints=outpoints))
    # Coins that cannot be recovered alone get a ride.
    riders = _refreshable(turn, islice(coins.shelved(turn.txn, Shelf.RECOVERABLE), 100))
    request = Refresh((*asking, *(coin.vtxo.outpoint for coin in riders)))
    action = Action(turn.fresh_id(), Kind.REFRESH, int(turn.now), WALLET, automatic=True)
    turn.cause = action.id
    try:
        with turn.atomic():
            action = start(turn, replace(action, request=request), request, policy)
            if action.problem:
                raise action.problem.refusal()
    except Refused as refusal:
        problem = Problem(refusal.code, f"cannot refresh {len(asking)} VTXO(s): {refusal.message}")
        ledger.warn(turn, problem, asking[:100])


def _try_again(turn: Turn, action: Action, policy: Policy) -> Action:
    request = action.request
    match request:
        case Board():
            request = Board(action.inputs)
        case Refresh():
            request = replace(request, vtxos=action.inputs)
        case Leave():
            overrides = tuple(pair for pair in request.overrides if pair[0] in action.inputs)
            request = replace(request, vtxos=action.inputs, overrides=overrides)
    assert isinstance(request, Request), "only requested actions are handed back"
    try:
        with turn.atomic():
            ledger.release(turn, action)
            again = start(turn, replace(action, inputs=()), request, policy)
    except Refused as refusal:
        return ledger.fail(turn, action, Problem.of(refusal))
    if action.kind is Kind.REFRESH:
        _back_off(turn, action.inputs)
    return again


def _back_off(turn: Turn, tried: tuple[Outpoint, ...]) -> None:
    """Those that the new try has left out have failed, and would otherwise ask again at once."""
    found = (coins.VTXOS.get(turn.txn, outpoint) for outpoint in tried)
    left_out = [coin.vtxo.outpoint for coin in found if coin and not coin.holder]
    ledger.relay(turn, left_out, ReserveForfeit(AUTO), whole=False)
    ledger.relay(turn, left_out, Release(AUTO, refresh_failed=True), whole=False)
