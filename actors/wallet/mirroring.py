"""Payments that wait for a mirror which is in trouble. They hold no coins, so refreshes go on."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.rules.kinds import PAYS_NOBODY
from arknode.actors.rules.mirroring import holds_payments
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import paying
from arknode.actors.wallet.postponing import timer_of
from arknode.messages.actions import Action, Stage
from arknode.messages.bump import Bump
from arknode.messages.errors import Refused
from arknode.messages.mirror import MIRROR_BEHIND
from arknode.messages.wallet import WALLET, Request, Route, Send, WaitOver

_SOONEST, _LATEST = 2, 60


def can_wait(request: object) -> bool:
    """Whether its coins can be chosen later. A prepared payment's caller needs them at once."""
    return isinstance(request, Send) and request.route is not Route.PREPARED


def check(turn: Turn, request: Request) -> None:
    """Refuse a payment that could only wait with its coins locked."""
    pays = request.KIND not in PAYS_NOBODY and not isinstance(request, Bump)
    if pays and not can_wait(request) and (problem := holds_payments(turn.txn, turn.now)):
        raise Refused(f"{problem.message}. Nothing was changed", problem.code)


def send(turn: Turn, action: Action, request: Send, policy: Policy) -> Action:
    """Start the payment, or have it wait."""
    may_wait = can_wait(request) and action.kind not in PAYS_NOBODY
    was_waiting = action.problem is not None and action.problem.code == MIRROR_BEHIND
    if not (may_wait and (problem := holds_payments(turn.txn, turn.now))):
        fresh = replace(action, problem=None) if was_waiting else action
        return paying.send(turn, fresh, request, policy)
    if not action.seq:
        with turn.atomic(keep=False):  # One that can never be made is refused now.
            draft = paying.send(turn, action, request, policy)
        action = replace(action, payments=draft.payments, amount=draft.amount, fee=draft.fee)
    pause = min(max((turn.now - action.created_at) / 4, _SOONEST), _LATEST)
    turn.set_timer(timer_of(action.id), pause, WaitOver(action.id))
    waiting = replace(action, owner=WALLET, stage=Stage.LOCKED, inputs=(), change=0)
    until = int(turn.now + pause)
    return ledger.retract(
        turn, replace(waiting, parked="the mirror", problem=problem, not_before=until)
    )
