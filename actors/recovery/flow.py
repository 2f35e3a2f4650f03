"""What coins outside the balance bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.recovery.actor import Keeper
from arknode.actors.recovery.effects import trace
from arknode.messages.recovery import TraceCoin
from arknode.messages.vtxo import WAKE, vtxo_address
from arknode.storage.coins import COINS, ENDED_COINS, OUTSIDE_BALANCE
from arknode.storage.runtime import TIMERS
from arknode.storage.txn import View


def check_kept(view: View) -> Iterator[Finding]:
    every = (coin.vtxo for table in (COINS, ENDED_COINS) for coin in table.values(view))
    outside = {str(vtxo.outpoint): "" for vtxo in every if not vtxo.lock.in_balance}
    yield from compare(view, OUTSIDE_BALANCE, outside)
    for key in outside:
        coin = COINS.get(view, key)
        if coin is None or (coin.reminded_left is not None and coin.reminded_left <= 0):
            continue
        if not TIMERS.has(view, f"{vtxo_address(coin.vtxo.outpoint)} {WAKE}"):
            yield Finding("unowned", f"vtxo {key}", "nothing will wake it before it expires")


FLOW = Flow(
    actors=lambda policy: [Keeper(policy)],
    handlers=lambda env: {TraceCoin: lambda effect, emit: trace(env, effect)},
    keeps=lambda view, txid: not OUTSIDE_BALANCE.is_empty(view, f"{txid}:"),
    checks=(check_kept,),
)
