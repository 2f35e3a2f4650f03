"""Paying out a whole balance that no one payment can carry: a refresh merges its small coins first.

A busy wallet's remainders add up to too many coins, or to more ancestry than a payee verifies.
Only a batch sheds both.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.rules import inheritance, selection
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import mirroring, recovering
from arknode.messages.actions import Action
from arknode.messages.errors import Cause, Refused
from arknode.messages.vtxo import ReserveForfeit
from arknode.messages.wallet import WALLET, Refresh, Send
from arknode.storage.actions import with_parts
from arknode.storage.balance import read_balance

_CROWDED = ("too_many_inputs", Cause.ANCESTRY_TOO_LARGE)
_MOST_COINS = 2_000
_SPARED = 16
"""The largest coins stay out of the refresh, whose fee may go by the amount."""


def send(turn: Turn, action: Action, request: Send, policy: Policy) -> Action:
    try:
        return mirroring.send(turn, action, request, policy)
    except Refused as refusal:
        if refusal.code not in _CROWDED or not _takes_all(turn, action, request):
            raise
        with turn.atomic():
            return _merge_first(turn, action, request, policy, refusal)


def _takes_all(turn: Turn, action: Action, request: Send) -> bool:
    """Any other payment would lock coins that it does not need, for as long as a batch takes."""
    is_plain = mirroring.can_wait(request) and not (request.vtxos or request.funds)
    if not is_plain or action.part_of or len(request.payments) != 1:
        return False
    return request.everything or request.outlay == read_balance(turn.txn, turn.now).spendable


def _merge_first(
    turn: Turn, action: Action, request: Send, policy: Policy, refusal: Refused
) -> Action:
    vtxos = list(islice(selection.spendable(turn.txn, turn.now), _MOST_COINS + 1))
    if len(vtxos) > _MOST_COINS:
        raise refusal
    inputs = tuple(vtxo.outpoint for vtxo in sorted(vtxos, key=lambda vtxo: -vtxo.amount))
    spared = min(_SPARED, policy.max_inputs // 2, len(inputs) - 1)
    while spared and not inheritance.has_room(turn.txn, inputs[:spared]):
        spared //= 2
    merge = Refresh(inputs[spared:], merge=True)
    if (part := recovering.refresh_first(turn, merge, action.max_fee, policy)) is None:
        raise refusal
    amount = sum(vtxo.amount for vtxo in vtxos) - with_parts(turn.txn, part).fee
    if amount < request.outlay:
        raise refusal
    ledger.relay(turn, inputs[:spared], ReserveForfeit(action.id))
    paid = request.payments[0]
    paid = replace(paid, amount=amount) if request.everything else paid
    waiting = replace(action, owner=WALLET, inputs=inputs, payments=(paid,), amount=-paid.amount)
    return ledger.retract(
        turn, replace(waiting, parts=(part.id,), parked="its small coins to be merged")
    )
