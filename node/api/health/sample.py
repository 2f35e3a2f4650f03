"""The coins that alerts are judged by."""

from __future__ import annotations

from itertools import islice

from arknode.actors.policy import Policy
from arknode.api.health.alert import SAMPLE
from arknode.messages.coins import Vtxo
from arknode.storage.balance import LIVE_CATEGORIES, Category
from arknode.storage.coins import VTXOS, amounts_in, largest_coins
from arknode.storage.txn import View

_HELD = (*LIVE_CATEGORIES, Category.ASKING, Category.RESERVED)
_INDEX_ROWS = 10_000


def coins(view: View, policy: Policy) -> list[Vtxo]:
    """The first to expire, the first that are not small, and the largest.

    Anybody can send small coins that expire first, and they must not hide the others.
    """
    found = {coin.vtxo.outpoint: coin.vtxo for coin in islice(largest_coins(view), SAMPLE)}
    for category in _HELD:
        rows = islice(amounts_in(view, category), _INDEX_ROWS)
        first = [at for _, at in islice(rows, SAMPLE)]
        large = (at for amount, at in rows if amount >= policy.small_coin)
        for at in (*first, *islice(large, SAMPLE)):
            found[at] = found.get(at) or VTXOS.need(view, at).vtxo
    return list(found.values())
