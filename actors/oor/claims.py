"""Payments that cannot be verified or could never exit, and are swapped in a round instead."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, find_own
from arknode.messages.actions import Action, Finality, Kind, Status
from arknode.messages.errors import Cause, Refused
from arknode.messages.receiver import Incoming
from arknode.messages.rotation import StartAction
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, Claim
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY

_HONEST = (Cause.ANCESTRY_TOO_LARGE, Cause.UNPUBLISHABLE)
"""What an operator that keeps its own rules can produce. Any other failure is a lie."""


def is_running(view: View, outpoint: Outpoint) -> bool:
    action = ACTIONS.get(view, _id(outpoint))
    return action is not None and action.status in (Status.PENDING, Status.SUCCESSFUL)


def coin_of(view: View, id: str) -> Outpoint:
    request = ledger.get(view, id).request
    assert isinstance(request, Claim), "the receiver watches only its claims"
    return request.vtxo.outpoint


def start(turn: Turn, incoming: Incoming, why: Problem) -> bool:
    """Whether a round will take it. Each try is the same entry of history."""
    vtxo = incoming.vtxo
    own = find_own(turn.txn, vtxo.script)
    if why.code not in _HONEST or own is None or vtxo.spent or vtxo.unrolled:
        return False
    action = Action(
        _id(vtxo.outpoint),
        Kind.RECEIVE,
        int(turn.now),
        WALLET,
        label=own.label,
        automatic=True,
        request=Claim(vtxo),
        note=f"claimed in a round, as {why.message}",
        address=address_of(own.lock, IDENTITY.need(turn.txn).network),
        paid_at=incoming.paid_at,
        finality=Finality.UNCONFIRMED,
    )
    try:
        with turn.atomic():
            started = turn.call_for(WALLET, StartAction(ledger.revive(turn, action)), Action)
            if started.status is Status.FAILED and started.problem:
                raise started.problem.refusal()
    except Refused as refusal:
        message = f"cannot claim {vtxo.outpoint} in a round: {refusal.message}"
        ledger.warn(turn, Problem(refusal.code, message), (vtxo.outpoint,))
        return False
    ledger.notify_at_end(turn, action.id)
    return True


def _id(outpoint: Outpoint) -> str:
    return ledger.derived_id(f"claim {outpoint}")
