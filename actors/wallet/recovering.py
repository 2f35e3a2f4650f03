"""Leaving with expired coins: a refresh recovers them first, and their replacements leave.

An expired coin needs no forfeit, so a batch that only takes such coins on chain needs no signature
of ours. We could not hold the operator to the payment, nor ever be sure that it will not come.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import settling
from arknode.actors.wallet.postponing import pinned
from arknode.messages.actions import Action, Kind, OperationEnded, Payment, Status
from arknode.messages.errors import Cause
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import ReserveForfeit
from arknode.messages.wallet import WALLET, Leave, Refresh, Returned, Send
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import owned_by, with_parts
from arknode.storage.balance import expiry_time
from arknode.storage.coins import VTXOS
from arknode.storage.txn import View

_WAITS_FOR = "its expired coins to be recovered"


class _Undo(Exception):
    pass


def leave(turn: Turn, action: Action, request: Leave, policy: Policy, apart: bool) -> Action:
    try:
        with turn.atomic():
            direct = settling.leave(turn, action, request, policy, apart)
            signs_nothing = set(direct.inputs) <= set(_lapsed(turn, direct, policy))
            if direct.status is not Status.PENDING or not (direct.inputs and signs_nothing):
                return direct
            whole = _all_of_try(turn.txn, action, direct)
            raise _Undo
    except _Undo:
        pass
    try:
        with turn.atomic():
            return _recover_first(turn, action, request, whole, policy)
    except _Undo:  # They are too small to be a VTXO again, so leaving is all that they can do.
        return settling.leave(turn, action, request, policy, apart)


def _all_of_try(view: View, before: Action, tried: Action) -> Action:
    """As one action, with the coins that were to follow it: their operation is undone with it."""
    # An earlier part, such as the boarding of a deposit to return, is no part of this try.
    earlier = {*before.parts, *before.sequels}
    added = tuple(id for id in (*tried.parts, *tried.sequels) if id not in earlier)
    whole = with_parts(view, replace(tried, parts=added))
    taken = set(whole.inputs)
    return replace(whole, skipped={at: why for at, why in whole.skipped.items() if at not in taken})


def _lapsed(turn: Turn, action: Action, policy: Policy) -> list[Outpoint]:
    now, held = expiry_time(turn.txn, turn.now), (VTXOS.get(turn.txn, at) for at in action.inputs)
    vtxos = (coin.vtxo for coin in held if coin)
    return [vtxo.outpoint for vtxo in vtxos if urgency(vtxo, now, policy) is Urgency.EXPIRED]


def _recover_first(
    turn: Turn, action: Action, request: Leave, foreseen: Action, policy: Policy
) -> Action:
    """One refresh for each destination, since small coins share a replacement."""
    overrides, groups = dict(request.overrides), dict[Payment | None, list[Outpoint]]()
    for outpoint in _lapsed(turn, foreseen, policy):
        groups.setdefault(overrides.get(outpoint), []).append(outpoint)
    parts, spent = list(action.parts), 0
    for group in groups.values():
        refresh = Refresh(tuple(group), merge=request.merge)
        cap = None if action.max_fee is None else action.max_fee - foreseen.fee - spent
        if (part := refresh_first(turn, refresh, cap, policy)) is None:
            raise _Undo
        parts.append(part.id)
        spent += with_parts(turn.txn, part).fee
    ledger.relay(turn, foreseen.inputs, ReserveForfeit(action.id, adopt=True), whole=False)
    waiting = replace(
        action,
        owner=WALLET,
        inputs=foreseen.inputs,
        payments=foreseen.payments,
        amount=foreseen.amount,
        fee=foreseen.fee,
        skipped=foreseen.skipped,
        parts=tuple(parts),
    )
    return ledger.retract(turn, replace(waiting, parked=_WAITS_FOR, problem=None))


def refresh_first(turn: Turn, refresh: Refresh, cap: int | None, policy: Policy) -> Action | None:
    """Start a part, at whose end `go_on` takes up the operation that lists it."""
    part = Action(turn.fresh_id(), Kind.REFRESH, int(turn.now), WALLET, request=refresh)
    part = settling.refresh(turn, replace(part, max_fee=cap), refresh, policy, apart=False)
    if part.status is not Status.PENDING:
        return None
    ledger.notify_at_end(turn, part.id)
    return part


def go_on(turn: Turn, ended: OperationEnded) -> None:
    """Once its refreshes are over, it pays with the coins that it holds and that they made."""
    for action in owned_by(turn.txn, WALLET):
        request, refreshes = action.request, list(_refreshes(turn.txn, action))
        if isinstance(request, Leave | Send) and any(each.id == ended.id for each in refreshes):
            if running := next((r for r in refreshes if r.status is Status.PENDING), None):
                ledger.notify_at_end(turn, running.id)
            else:
                _retarget(turn, action, request, refreshes)


def _refreshes(view: View, action: Action) -> Iterator[Action]:
    for part in (ledger.get(view, id) for id in action.parts):
        if part.kind is Kind.REFRESH:
            yield part
            yield from _refreshes(view, part)


def _retarget(turn: Turn, action: Action, request: Leave | Send, refreshes: list[Action]) -> None:
    overrides = dict(request.overrides if isinstance(request, Leave) else ())
    wanted = list(action.inputs)
    for refresh in (each for each in refreshes if each.status is Status.SUCCESSFUL):
        ledger.relay(turn, refresh.outputs, ReserveForfeit(action.id), whole=False)
        wanted += refresh.outputs
        if special := overrides.get(refresh.inputs[0]):
            overrides |= dict.fromkeys(refresh.outputs, special)
    held = [at for at in wanted if (coin := VTXOS.get(turn.txn, at)) and coin.holder == action.id]
    # Only a leave can pay with some of its coins, and list the others as skipped.
    is_whole = all(each.status is Status.SUCCESSFUL for each in refreshes)
    if not held or not (is_whole or isinstance(request, Leave)):
        gone = Problem(Cause.INPUTS_GONE, "its coins were not refreshed")
        ledger.fail(turn, action, next((r.problem for r in refreshes if r.problem), gone))
        return
    inputs = tuple(dict.fromkeys(held))
    if isinstance(request, Leave):
        request = replace(request, overrides=tuple(overrides.items()))
    retargeted = pinned(request, inputs)
    cap = None if action.max_fee is None else action.max_fee - sum(r.fee for r in refreshes)
    ledger.record(turn, replace(action, request=retargeted, inputs=inputs, max_fee=cap))
    turn.tell(WALLET, Returned(action.id, None, retry=True))
