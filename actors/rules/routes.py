"""What a flow declares so that `pay` can choose it."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

from arknode.messages.actions import Payment, PayRoute
from arknode.messages.pay import Quotes
from arknode.messages.wallet import Request
from arknode.storage.txn import View

Payments = tuple[Payment, ...]


class Place(enum.Enum):
    """Where money is, or is wanted."""

    ARK = enum.auto()
    CHAIN = enum.auto()
    LIGHTNING = enum.auto()


@dataclass(frozen=True, slots=True)
class Route:
    order: int
    """The lowest is tried first."""
    name: PayRoute
    spends: Place
    pays: Place
    request: Callable[[View, Payments, Quotes | None], Request | None]
    """What to ask of the wallet, or None where the route is not on offer."""
