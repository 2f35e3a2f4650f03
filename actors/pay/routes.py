"""The ways in which money can reach a payee, best first. A new one is one more line of `ROUTES`."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from arknode.messages.actions import Payment, PayRoute
from arknode.messages.errors import FundsLocked, InsufficientFunds, Refused
from arknode.messages.offboard import SendOnchain
from arknode.messages.onchain import Order, SpendOnchain
from arknode.messages.pay import Quotes
from arknode.messages.wallet import Request, Send
from arknode.messages.wallet import Route as SendRoute
from arknode.storage.exits import JOBS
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
    if quotes is None or quotes.fee_rate is None:
        return None
    if not JOBS.is_empty(view):  # An exit has deadlines, and pays its fees from these coins.
        raise FundsLocked("an exit may need the on-chain coins; `spend-onchain` takes them anyway")
    return SpendOnchain(Order(paid), quotes.fee_rate)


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


def most_telling(refusals: Sequence[Refused]) -> Refused:
    """That some other purse is empty does not say why the best route failed."""
    if not refusals:
        return Refused("no route reaches this destination", "no_route")
    return min(refusals, key=lambda refusal: isinstance(refusal, InsufficientFunds))
