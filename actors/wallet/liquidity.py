"""Keeping a busy wallet able to pay: in several shallow coins, and never all in one refresh.

Each payment puts its change two transactions deeper, so one coin that pays again and again soon
falls due, and its refresh locks the balance for a block. A busy wallet therefore cuts its change
into coins of doubling sizes. The smallest that can pay does, until it is used up, and a larger one
is cut only then. So depth follows the logarithm of the balance and not the number of payments, and
large coins are left alone to grow old, which makes their refresh cheap.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from arknode.actors.books import ledger
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules.expiry import deadlines
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Kind
from arknode.messages.coins import Coin
from arknode.messages.wallet import WALLET, Demand
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import OPEN
from arknode.storage.balance import read_balance
from arknode.storage.coins import sizes_from
from arknode.storage.txn import View
from arknode.storage.wallet import DEMAND

PAYMENTS_A_COIN = 16
"""How many typical payments the smallest piece holds."""
_HALF_LIFE = 86_400
_MEMORY = 16
"""About how many of the latest payments say what is typical."""
_KEPT_SHARE = 4
"""One part in this many of the balance stays spendable through a refresh."""


def note_payment(turn: Turn, amount: int) -> None:
    """The mean is geometric, so that one large payment does not set the size of every coin."""
    old = DEMAND.get(turn.txn) or Demand(0, amount, 0)
    count = _recent(old, turn.now) + 1
    typical = old.typical * (amount / old.typical) ** (1 / min(count, _MEMORY))
    DEMAND.put(turn.txn, "", Demand(count, round(typical), int(turn.now)))


def _recent(demand: Demand, now: float) -> float:
    return demand.payments * float(0.5 ** (max(0, now - demand.at) / _HALF_LIFE))


def _busy(turn: Turn, policy: Policy) -> Demand | None:
    demand = DEMAND.get(turn.txn)
    return (
        demand if demand and 0 < policy.busy_payments <= round(_recent(demand, turn.now)) else None
    )


def cut_change(turn: Turn, change: int, spent: Collection[Outpoint], policy: Policy) -> list[int]:
    """A piece for each size of which no coin is free, then the rest.

    A coin in flight is not free, so payments that run side by side get as many as they need.
    """
    demand, pieces = _busy(turn, policy), []
    size = demand.typical * PAYMENTS_A_COIN if demand else change
    while change and 2 * change >= 3 * size:
        if not _has_free(turn.txn, size, spent):
            pieces.append(size)
            change -= size
        size *= 2
    return [*pieces, change]


def _has_free(view: View, size: int, spent: Collection[Outpoint]) -> bool:
    """Sizes drift with the typical payment, so one that is near enough counts."""
    others = (amount for amount, at in sizes_from(view, 3 * size // 4) if at not in spent)
    return next(others, 2 * size) < 3 * size // 2


def kept_back(turn: Turn, asking: Sequence[Coin], policy: Policy) -> list[Outpoint]:
    """The smallest of these coins, which go on paying until the others are back from their batch.

    None is kept that would then have less than half of its margin left for tries.
    """
    if not _busy(turn, policy):
        return []
    balance, kept = read_balance(turn.txn, turn.now), list[Outpoint]()
    missing = (balance.spendable + balance.pending) // _KEPT_SHARE - balance.spendable
    until = turn.now + BLOCK + policy.refresh_margin_blocks * BLOCK // 2
    by_size = sorted((coin.vtxo for coin in asking), key=lambda vtxo: vtxo.amount)
    for vtxo in by_size if _is_refreshing(turn.txn) else by_size[:-1]:
        times = deadlines(vtxo, policy)
        can_pay = not (vtxo.assets or vtxo.dispute or vtxo.unconfirmed)
        if missing > 0 and can_pay and times and until < times.critical_at:
            kept.append(vtxo.outpoint)
            missing -= vtxo.amount
    return kept


def _is_refreshing(view: View) -> bool:
    started = (ledger.get(view, id) for id, owner in OPEN.items(view) if owner != WALLET)
    return any(action.kind is Kind.REFRESH for action in started)
