"""Tokens, and the charges that count against their caps.

An operation is charged its worst case while it is pending, and then what it cost, for a day.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from arknode.messages.actions import Action, Stage, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.errors import OverLimit
from arknode.messages.tokens import Charge, Token
from arknode.protocol.delay import DAY
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.txn import Counters, Index, Table, View, ordinal

BY_NAME = Table("token", Token)
BY_DIGEST = Index("token_digest")  # The hash of a secret that is not revoked, to its name.
CHARGES = Table("token_charge", Charge)  # By "name operation".
ENDED_CHARGES = Counters("token_spent")  # By "name end-time operation".
ENDED_TOTAL = Counters("token_total")  # By name: the sum of its rows in ENDED_CHARGES.


def is_limited(view: View, name: str) -> bool:
    token = BY_NAME.get(view, name) if name else None
    return token is not None and token.is_limited


def family(view: View, action: Action) -> list[Action]:
    """An action and each part under it."""
    parts = (family(view, ACTIONS.need(view, id)) for id in action.parts)
    return [action, *(each for part in parts for each in part)]


def cost_of(actions: list[Action]) -> int:
    """What they take from the wallet, fees included."""
    return sum(max(action.fee, -action.amount) for action in actions)


def ended_charges(view: View, name: str) -> Iterator[tuple[str, int, int]]:
    """Each charge in CHARGES whose operation has ended: its id, when, and what it came to."""
    for key, charge in CHARGES.items(view, f"{name} "):
        if OPEN.has(view, id := key.partition(" ")[2]):
            continue
        actions = family(view, ACTIONS.need(view, id))
        if all(action.status is not Status.PENDING for action in actions):
            amount = charge.amount if any(map(_may_yet_pay, actions)) else cost_of(actions)
            yield id, max(action.updated_at for action in actions), amount


def lapsed_charges(view: View, name: str, now: float) -> Iterator[tuple[str, int]]:
    """The rows of ENDED_CHARGES that are over a day old."""
    limit = f"{name} {ordinal(now - DAY)}"
    rows = takewhile(lambda row: row[0] < limit, ENDED_CHARGES.raw(view, f"{name} "))
    return ((key, int(amount)) for key, amount in rows)


def spent(view: View, name: str, now: float) -> int:
    """What counts against the token's daily cap."""
    counted = {key: charge.amount for key, charge in CHARGES.items(view, f"{name} ")}
    for id, at, amount in ended_charges(view, name):
        counted[f"{name} {id}"] = amount if at >= int(now) - DAY else 0
    lapsed = sum(amount for _, amount in lapsed_charges(view, name, now))
    return sum(counted.values()) + ENDED_TOTAL.get(view, name) - lapsed


def check_charge(view: View, action: Action) -> None:
    """For one that is composed again: "everything" may have grown since it was charged."""
    charge = CHARGES.get(view, f"{action.token} {action.id}") if action.token else None
    if charge and (cost := cost_of(family(view, action))) > charge.amount:
        message = f"it has come to cost {cost} sat, and token {action.token} was charged"
        raise OverLimit(f"{message} {charge.amount}")


def _may_yet_pay(action: Action) -> bool:
    """It was given up after others had heard of it, and a copy of it could still confirm."""
    is_out = action.stage in (Stage.SUBMITTED, Stage.COMMITTED) or action.problem == OUTCOME_UNKNOWN
    return action.status is not Status.SUCCESSFUL and (is_out or bool(action.raw_tx))
