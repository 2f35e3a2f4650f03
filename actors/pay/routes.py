"""The ways in which money can reach a payee, best first. A new one is one more line of `ROUTES`."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Payment, PayRoute
from arknode.messages.errors import InsufficientFunds, Refused
from arknode.messages.offboard import SendOnchain
from arknode.messages.onchain import Order, SpendOnchain
from arknode.messages.pay import Quotes
from arknode.messages.wallet import Request, Send
from arknode.messages.wallet import Route as SendRoute
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

Payments = tuple[Payment, ...]


class Place(enum.Enum):
    """Where money is, or is wanted."""

    ARK = enum.auto()
    CHAIN = enum.auto()


@dataclass(frozen=True, slots=True)
class Route:
    name: PayRoute
    spends: Place
    pays: Place
    request: Callable[[View, Payments, Quotes | None], Request | None]
    """What to ask of the wallet, or None where the route is not on offer."""


def _out_of_round(view: View, paid: Payments, quotes: Quotes | None) -> Request:
    return Send(paid)


def _round(view: View, paid: Payments, quotes: Quotes | None) -> Request:
    return Send(paid, SendRoute.IN_ROUND)


def _offboard(view: View, paid: Payments, quotes: Quotes | None) -> Request | None:
    offered = quotes and quotes.operator_answers and TERMS.need(view).offboard
    return SendOnchain(paid[0]) if offered and len(paid) == 1 else None


def _round_to_chain(view: View, paid: Payments, quotes: Quotes | None) -> Request | None:
    return (
        Send(paid, SendRoute.IN_ROUND, onchain=True) if quotes and quotes.operator_answers else None
    )


def _onchain_wallet(view: View, paid: Payments, quotes: Quotes | None) -> Request | None:
    rate = quotes.fee_rate if quotes else None
    return None if rate is None else SpendOnchain(Order(paid), rate)


ROUTES = (
    Route(PayRoute.OUT_OF_ROUND, Place.ARK, Place.ARK, _out_of_round),
    Route(PayRoute.ROUND, Place.ARK, Place.ARK, _round),
    Route(PayRoute.OFFBOARD, Place.ARK, Place.CHAIN, _offboard),
    Route(PayRoute.ROUND, Place.ARK, Place.CHAIN, _round_to_chain),
    Route(PayRoute.ONCHAIN, Place.CHAIN, Place.CHAIN, _onchain_wallet),
)


def paying(places: Iterable[Place]) -> list[Route]:
    wanted = set(places)
    return [route for route in ROUTES if route.pays in wanted]


def first_to_pay(
    turn: Turn,
    routes: Iterable[Route],
    attempt: Callable[[Route], Action | None],
    is_final: Callable[[Refused], bool] = lambda refusal: False,
) -> tuple[Route, Action]:
    """The first route that can pay now, or else the first that the operator puts off until later.

    Nothing stays of the other attempts. If the first one's refusal `is_final`, none is made.
    """
    refusals, later = list[Refused](), list[Route]()
    for route in routes:
        try:
            with turn.atomic():
                if (action := attempt(route)) is None:
                    continue
                if action.not_before <= turn.now:
                    return route, action
                later.append(route)
                raise Refused("it would have to wait")
        except Refused as refusal:
            if not (refusals or later) and is_final(refusal):
                raise
            refusals.append(refusal)
    if later and (action := attempt(later[0])):
        return later[0], action
    if not refusals:
        raise Refused("no route reaches this destination", "no_route")
    # That some purse is empty does not say why the money in another could not be used.
    raise min(refusals, key=lambda refusal: isinstance(refusal, InsufficientFunds))
