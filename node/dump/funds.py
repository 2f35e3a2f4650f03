"""The money's side of a dump: open operations, unverified claims, held coins and expiries."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import Deadlines, deadlines
from arknode.dump.model import Claim, Expiry, Held, OperationInfo, Setback
from arknode.dump.records import Rows
from arknode.messages.actions import Action
from arknode.messages.coins import Expired, Live
from arknode.messages.runtime import Problem
from arknode.storage.actions import ACTIONS, EVENTS, OPEN
from arknode.storage.balance import BY_CATEGORY, Category
from arknode.storage.coins import VTXOS, outpoints_in
from arknode.storage.receiver import INCOMING

CHARTED = 1000
"""Coins on the timeline: those that expire first."""
_RECENT_EVENTS, _RECENT_SECONDS = 200, 86_400


def operation_of(action: Action) -> OperationInfo:
    return OperationInfo(
        action.id,
        action.kind,
        action.status,
        action.stage,
        action.amount,
        action.label,
        action.owner,
        action.parked,
        action.created_at,
        action.updated_at,
        action.problem,
    )


def open_operations(rows: Rows) -> list[OperationInfo]:
    """Those that have met a problem first, then the oldest."""
    actions = filter(None, (rows.get(ACTIONS, id) for id in OPEN.keys(rows.view)))
    ranked = sorted((not action.problem, action.seq, operation_of(action)) for action in actions)
    return [operation for _, _, operation in ranked]


def claims(rows: Rows) -> Iterator[Claim]:
    for claim in rows.values(INCOMING):
        yield Claim(
            claim.vtxo.outpoint, claim.vtxo.amount, claim.attempts, claim.due, claim.problem
        )


def held(rows: Rows) -> Iterator[Held]:
    for outpoint in outpoints_in(rows.view, Category.HELD):
        if coin := rows.get(VTXOS, outpoint):
            yield Held(outpoint, coin.vtxo.amount, str(coin.vtxo.dispute))


def setbacks(rows: Rows, now: float) -> Iterator[Setback]:
    """Newest first, and each kind once. They tell why an automatic refresh did not happen."""
    codes = set()
    for key, data in islice(EVENTS.raw(rows.view, reverse=True), _RECENT_EVENTS):
        event = rows.decode(EVENTS, key, data)
        if event and event.code and event.code not in codes and event.at > now - _RECENT_SECONDS:
            codes.add(event.code)
            yield Setback(event.at, event.operation, Problem(event.code, event.message))


def expiries(rows: Rows, policy: Policy, time: int) -> tuple[Expiry, ...]:
    categories = [
        (key.split()[1:] for key in BY_CATEGORY.keys(rows.view, f"{category} "))
        for category in Category
    ]
    counts: Counter[tuple[str, Deadlines]] = Counter()
    amounts: Counter[tuple[str, Deadlines]] = Counter()
    for _, outpoint in islice(heapq.merge(*categories), CHARTED):
        coin = rows.get(VTXOS, outpoint)
        if coin and (times := deadlines(coin.vtxo, policy)):
            lapsed = isinstance(coin.state, Live) and times.expires_at <= time
            group = (Expired if lapsed else type(coin.state)).__name__, times
            counts[group] += 1
            amounts[group] += coin.vtxo.amount
    return tuple(
        Expiry(state, count, amounts[state, at], at.refresh_at, at.critical_at, at.expires_at)
        for (state, at), count in counts.items()
    )
