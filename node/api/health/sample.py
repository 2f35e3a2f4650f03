"""The coins that alerts are judged by."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from arknode.actors.policy import Policy
from arknode.api.health.alert import SAMPLE
from arknode.messages.coins import Coin, Vtxo
from arknode.storage.balance import LIVE_CATEGORIES, Category, lapsed_in
from arknode.storage.coins import VTXOS, amounts_in, largest_coins
from arknode.storage.txn import View

Key = TypeVar("Key", bound=str)

_HELD = (*LIVE_CATEGORIES, Category.ASKING, Category.RESERVED, Category.EXITING)
_INDEX_ROWS = 10_000


def coins(view: View, policy: Policy) -> list[Vtxo]:
    """The first to expire, the first that are not small, and the largest.

    Anybody can send small coins that expire first, and they must not hide the others.
    """
    found = {coin.vtxo.outpoint: coin.vtxo for coin in islice(largest_coins(view), SAMPLE)}
    for category in _HELD:
        rows = islice(amounts_in(view, category), _INDEX_ROWS)
        for at in _first_and_large(rows, policy):
            found[at] = found.get(at) or VTXOS.need(view, at).vtxo
    return list(found.values())


def lapsed(view: View, policy: Policy, time: int) -> list[Coin]:
    """Those past their expiry, whatever holds them, with the same care for small ones."""
    found: list[Coin] = []
    for category in Category:
        rows = islice(lapsed_in(view, category, time), _INDEX_ROWS)
        found += (VTXOS.need(view, at) for at in _first_and_large(rows, policy))
    return found


def _first_and_large(rows: Iterator[tuple[int, Key]], policy: Policy) -> list[Key]:
    first = [at for _, at in islice(rows, SAMPLE)]
    return [*first, *islice((at for amount, at in rows if amount >= policy.small_coin), SAMPLE)]
