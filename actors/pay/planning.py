"""Cutting a list into parts that each fit one transaction, and pricing all before any is paid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from arknode.actors.books import ledger
from arknode.actors.pay import routes
from arknode.actors.rules import weights
from arknode.actors.rules.routes import Place, Route
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Payment, PayRoute
from arknode.messages.errors import (
    Cause,
    FeeTooHigh,
    InsufficientFunds,
    InvalidInput,
    Refused,
    error_for,
)
from arknode.messages.pay import Pay, Payee, Quotes
from arknode.messages.round import Output
from arknode.messages.wallet import WALLET, Submit
from arknode.protocol.address import is_ark_address
from arknode.storage.actions import OPEN
from arknode.storage.balance import BY_CATEGORY, Category, read_balance
from arknode.storage.coins import VTXOS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

RELAYED_WEIGHT = 40_000
"""Nodes relay no heavier Ark transaction, whatever the operator allows, so none could exit."""
ROOM_FOR_COINS = 8
"""A part that needs more is halved when its turn comes."""
_TOO_MUCH_AT_ONCE = ("too_large", "too_many_inputs", Cause.TOO_HEAVY)


def ways_of(payee: Payee) -> dict[Place, Payment]:
    ark = None if payee.ark_lapsed and (payee.onchain or payee.lightning) else payee.ark
    ways = {Place.ARK: ark, Place.CHAIN: payee.onchain, Place.LIGHTNING: payee.lightning}
    return {at: way for at, way in ways.items() if way}


def place_of(part: Action) -> Place:
    return Place.ARK if is_ark_address(part.payments[0].address) else Place.CHAIN


def is_too_much(part: Action, refusal: Refused) -> bool:
    """Fewer rows would go by the same route, so no dearer one is tried."""
    return len(part.rows) > 1 and refusal.code in _TOO_MUCH_AT_ONCE


def may_halve(part: Action, refusal: Refused) -> bool:
    """Halving also finds the one row that is at fault."""
    return is_too_much(part, refusal) or (len(part.rows) > 1 and isinstance(refusal, InvalidInput))


def halves(part: Action, id: str) -> tuple[Action, Action]:
    middle = len(part.rows) // 2
    first = _with_rows(part, part.rows[:middle], part.payments[:middle])
    second = _with_rows(part, part.rows[middle:], part.payments[middle:])
    return first, replace(second, id=id, seq=0, fee=0, amount=second.amount + second.fee)


def plan(turn: Turn, blank: Action, request: Pay, max_fee: int | None) -> list[Action]:
    """The parts, unsaved and in the order of payment. Refuses unless all of them can be paid."""
    purses, parts = _purses(turn.txn, turn.now), list[Action]()
    waiting = list(_cut(turn, blank, request.payees))[::-1]
    while waiting:
        part = waiting.pop()
        try:
            parts.append(_priced(turn, part, request.quotes, max_fee, purses))
        except Refused as refusal:
            if may_halve(part, refusal):
                waiting += halves(part, turn.fresh_id())[::-1]
            else:
                raise _explained(refusal, part, [*parts, part, *waiting]) from None
    if max_fee is not None and (fee := sum(part.fee for part in parts)) > max_fee:
        raise FeeTooHigh(f"the list's fees would be {fee} sat, over the cap of {max_fee}")
    least, spent = TERMS.need(turn.txn).least_vtxo, {part.route for part in parts}
    if spent != {PayRoute.ONCHAIN} and 0 < (left := purses[Place.ARK]) < least:
        message = f"the list would leave {left} sat, too little to keep (the least is {least})"
        raise Refused(message, Cause.CHANGE_TOO_SMALL)
    return parts


def _cut(turn: Turn, blank: Action, payees: Sequence[Payee]) -> Iterator[Action]:
    """Ark rows go first: they are done in moments, where the change of a round takes a block."""
    limit = min(TERMS.need(turn.txn).max_weight, RELAYED_WEIGHT)
    coins = ROOM_FOR_COINS * weights.heaviest_input(turn.txn)
    room = max(limit // 2, limit - weights.OVERHEAD - coins)
    best = [(payee.row, *next(iter(ways_of(payee).items()))) for payee in payees]
    for place in Place:
        groups, used = list[list[tuple[int, Payment]]](), room
        for row, paid in ((row, paid) for row, at, paid in best if at is place):
            size = weights.weight(0, [Output(paid.amount, paid.script)])
            if (used := used + size) > room:
                groups.append([])
                used = size
            groups[-1].append((row, paid))
        for group in groups:
            rows, payments = zip(*group, strict=True)
            yield _with_rows(replace(blank, id=turn.fresh_id()), rows, payments)


def _with_rows(part: Action, rows: tuple[int, ...], payments: tuple[Payment, ...]) -> Action:
    amount = -sum(paid.amount for paid in payments) - part.fee
    return replace(part, rows=rows, payments=payments, amount=amount)


def _priced(
    turn: Turn, part: Action, quotes: Quotes | None, max_fee: int | None, purses: dict[Place, int]
) -> Action:
    """By a dry run on today's coins, and out of what the parts before it leave in each purse."""

    def attempt(route: Route) -> Action | None:
        if (request := route.request(turn.txn, part.payments, quotes)) is None:
            return None
        draft = turn.call_for(WALLET, Submit(request, "", max_fee, dry_run=True), Action)
        if draft.fee - part.amount > purses[route.spends]:
            raise InsufficientFunds("the funds run out")
        return draft

    offered = routes.paying(turn, [place_of(part)])
    route, draft = routes.first_to_pay(turn, offered, attempt, partial(is_too_much, part))
    purses[route.spends] -= (cost := draft.fee - part.amount)
    note = draft.problem.message if draft.problem else ""
    return replace(part, kind=draft.kind, route=route.name, fee=draft.fee, amount=-cost, note=note)


def _purses(view: View, now: float) -> dict[Place, int]:
    """Change on its way back counts. What other payments and lists will take does not."""
    balance = read_balance(view, now)
    purses = {Place.ARK: balance.spendable, Place.CHAIN: balance.onchain}
    for action in (ledger.get(view, id) for id in OPEN.keys(view)):
        coins = (VTXOS.get(view, outpoint) for outpoint in action.inputs)
        held = sum(coin.vtxo.amount for coin in coins if coin and coin.holder == action.id)
        if action.inputs:
            purses[Place.ARK] += max(0, held + action.amount) if held else 0
        elif action.payments:
            purses[Place.CHAIN if action.route is PayRoute.ONCHAIN else Place.ARK] += action.amount
    purses[Place.ARK] += sum(
        int(sats) for _, sats in BY_CATEGORY.items(view, f"{Category.ASKING} ")
    )
    return purses


def _explained(refusal: Refused, part: Action, parts: Sequence[Action]) -> Exception:
    if isinstance(refusal, InsufficientFunds):
        total = sum(paid.amount for each in parts for paid in each.payments)
        message = f"the list comes to {total} sat and fees, more than the wallet has free for it"
    elif len(part.rows) == 1:
        message = f"row {part.rows[0]}: {refusal.message}"
    else:
        return refusal
    return error_for(refusal.code, f"{message}; no row was paid", type(refusal))
