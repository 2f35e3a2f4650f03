"""Holding a token to its limits, in the commit that starts its operation.

It judges by what the call leaves in the ledger, so it knows no route. A limited token's request is
tried and undone, to learn its cost. It is then made under a fee cap that fits the limits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Status
from arknode.messages.codec import Record
from arknode.messages.errors import Forbidden, OverLimit, assets_forbidden
from arknode.messages.pay import Planned
from arknode.messages.tokens import Charge, Token
from arknode.messages.wallet import Submit
from arknode.storage import tokens
from arknode.storage.actions import ACTIONS
from arknode.storage.tokens import CHARGES, ENDED_CHARGES, ENDED_TOTAL, cost_of, family
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import SCRIPTS


def call(turn: Turn, token: Token, to: str, message: Record) -> Record | None:
    submit, wrap = _unwrap(message)
    if submit is None:
        reply = turn.call(to, message)
        if token.is_limited and isinstance(reply, Action):
            _need_own(token, reply)  # Raising undoes the call.
        return reply
    submit = replace(submit, token=token.name)
    if not token.is_limited:
        return turn.call(to, wrap(submit))
    with turn.atomic(keep=False):
        reply = turn.call(to, wrap(replace(submit, dry_run=False)))
        tried = _actions(turn.txn, reply)
    changed = [action for action in tried if action != ACTIONS.get(turn.txn, action.id)]
    if not changed:  # A repeat under its key, or nothing to do.
        return reply
    _need_own(token, tried[0])
    if any(move.amount < 0 for action in changed for move in action.assets):
        raise assets_forbidden(token.name)
    _settle(turn, token.name)
    fee = sum(action.fee for action in changed)
    # The parts that it leaves alone keep the fee caps that they had.
    known = CHARGES.get(turn.txn, _key(token, tried[0]))
    left = (each for each in tried if each.status is Status.PENDING and each not in changed)
    kept = known.headroom if known and any(left) else 0
    room = _room(turn, token, tried, kept)
    wanted = fee if submit.max_fee is None else max(0, submit.max_fee - fee)
    headroom = wanted if room is None else min(wanted, room)
    reply = turn.call(to, wrap(replace(submit, max_fee=fee + headroom)))
    if not submit.dry_run:
        made = _actions(turn.txn, reply)
        _room(turn, token, made, kept + headroom)
        CHARGES.put(turn.txn, _key(token, made[0]), Charge(cost_of(made), kept + headroom))
    return reply


def _unwrap(message: Any) -> tuple[Submit | None, Callable[[Submit], Record]]:
    """The request to move money that a message is or carries, and how to put another there."""
    if isinstance(message, Submit):
        return message, lambda other: other
    held = {field.name: getattr(message, field.name) for field in fields(message)}
    name = next((name for name, value in held.items() if isinstance(value, Submit)), "")
    return held.get(name), lambda other: replace(message, **{name: other})


def _actions(view: View, reply: Record | None) -> list[Action]:
    action = reply.action if isinstance(reply, Planned) else reply
    assert isinstance(action, Action), "a request to move money is answered with its action"
    return family(view, ACTIONS.need(view, action.part_of or action.id)) if action.id else []


def _key(token: Token, action: Action) -> str:
    return f"{token.name} {action.id}"


def _need_own(token: Token, action: Action) -> None:
    if action.token != token.name:
        message = f"token {token.name} has limits, so it changes only the operations that it began"
        raise Forbidden(message)


def _room(turn: Turn, token: Token, actions: list[Action], headroom: int) -> int | None:
    """The sats that its caps leave beyond these actions. Refuses them if they break a limit."""
    view, name = turn.txn, token.name
    for paid in (paid for action in actions for paid in action.payments if token.destinations):
        if paid.script not in token.destinations and not SCRIPTS.has(view, paid.script.hex()):
            raise Forbidden(f"token {name} may not pay {paid.address}", "destination_forbidden")
    cost, rooms = cost_of(actions) + headroom, []
    if token.max_payment is not None:
        rooms.append(token.max_payment - cost)
        if cost > token.max_payment:
            message = f"with fees it takes {cost} sat, and token {name} may spend"
            raise OverLimit(f"{message} {token.max_payment} at a time")
    if token.max_day is not None:
        known = CHARGES.get(view, _key(token, actions[0]))
        left = token.max_day - tokens.spent(view, name, turn.now) + (known.amount if known else 0)
        rooms.append(left - cost)
        if cost > left:
            message = f"with fees it takes {cost} sat, and token {name} has {max(0, left)} left"
            raise OverLimit(f"{message} of its {token.max_day} for 24 hours")
    return min(rooms, default=None)


def _settle(turn: Turn, name: str) -> None:
    """File what has ended and drop what has lapsed, so that a call reads only what is pending."""
    txn = turn.txn
    for id, at, amount in tokens.ended_charges(txn, name):
        CHARGES.delete(txn, f"{name} {id}")
        ENDED_CHARGES.add(txn, f"{name} {ordinal(at)} {id}", amount)
        ENDED_TOTAL.add(txn, name, amount)
    for key, amount in tokens.lapsed_charges(txn, name, turn.now):
        ENDED_CHARGES.delete(txn, key)
        ENDED_TOTAL.add(txn, name, -amount)
