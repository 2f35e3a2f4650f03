"""How long the wallet may stay off. Read without loading a coin, as the balance is."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.storage.balance import BY_CATEGORY, Category, expiry_time
from arknode.storage.txn import Index, View, ordinal

# The rows of the first three are "date outpoint", to the expiry that the date comes from.
DEEP_DATES = Index("off_until_deep")  # Coins of the balance that need more than the least margin.
CONTRACT_DATES = Index("off_until_contract")  # Coins outside the balance.
DELEGATED_DATES = Index("off_until_delegated")  # Every coin of the balance, with a delegate.
COUNTED_ON = Index("off_until_counts_on")  # One row while the delegate is in good standing.
DATED = Index("off_until_complete")  # One row once the coins of earlier releases have their dates.

LEAST_MARGIN = 6 * 3600
_NOTICE, _BLOCK = 2 * 3600, 600
_UNEXPIRED = tuple(category for category in Category if category is not Category.RECOVERABLE)


def margin(depth: int) -> int:
    """Time to try a refresh and then, with a block for each transaction, to exit."""
    return max(LEAST_MARGIN, _NOTICE + depth * _BLOCK)


def date_key(date: int, outpoint: str) -> str:
    return f"{ordinal(max(0, date))} {outpoint}"


def off_until(view: View, now: float, *, alone: bool = False) -> int | None:
    """When the node must run again for its coins' sake; None if none can still expire.

    It counts on the delegate to do what it has accepted, unless `alone`.
    """
    time = expiry_time(view, now)
    dates = [*_first(view, CONTRACT_DATES, time)]
    if not alone and COUNTED_ON.has(view, ""):
        dates += _first(view, DELEGATED_DATES, time)
    else:
        dates += (*_first(view, DEEP_DATES, time), *_soonest(view, time))
    return max(int(now), min(dates)) if dates else None


def _first(view: View, dates: Index, time: int) -> Iterator[int]:
    for key, expiry in dates.items(view):
        if int(expiry) > time:
            yield int(key.partition(" ")[0], 16)
            return


def _soonest(view: View, time: int) -> Iterator[int]:
    for category in _UNEXPIRED:
        for key, _ in BY_CATEGORY.raw(view, f"{category} ", start=ordinal(time + 1)):
            yield int(key.split(" ")[1], 16) - LEAST_MARGIN
            break
