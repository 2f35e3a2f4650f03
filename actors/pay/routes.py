"""Choosing among the routes that the flows declare."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable

from arknode.actors.flow import Flows
from arknode.actors.rules.routes import Place, Route
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action
from arknode.messages.errors import InsufficientFunds, Refused
from arknode.messages.pay import ALREADY_PAID


def paying(turn: Turn, places: Collection[Place]) -> list[Route]:
    """Best first."""
    declared = (route for flow in Flows.of(turn) for route in flow.routes if route.pays in places)
    return sorted(declared, key=lambda route: route.order)


def cheapest_first(
    turn: Turn, routes: list[Route], attempt: Callable[[Route], Action | None]
) -> list[Route]:
    """By a dry run of each. Those that cannot pay come last."""

    def cost(route: Route) -> float:
        try:
            with turn.atomic(keep=False):
                action = attempt(route)
        except Refused as refusal:
            if refusal.code == ALREADY_PAID:
                raise
            return math.inf
        return -action.amount if action else math.inf

    return sorted(routes, key=cost)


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
