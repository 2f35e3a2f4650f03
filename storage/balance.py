"""The balance, read without loading a coin. Kept light, since `arknode balance` starts here."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import NamedTuple

from arknode.storage.txn import Counters, Index, Txn, View, ordinal

BALANCE = Counters("balance")
BY_CATEGORY = Index("shelf")  # "category expiry outpoint" to amount, for every VTXO in the balance.
TIMES = Counters("time")  # The chain's median time, and the node's lead on the host in ms.
SCAN = Index("scan")  # One row while a restore is unfinished, with why it is stuck if it is.

_BURST_LEAD = 300
"""Blocks that are mined in a burst push the median time a little ahead of any clock."""


class Category(enum.StrEnum):
    """What a VTXO in the balance can be used for now."""

    SPENDABLE = "spendable"
    HELD = "held"  # Live, but unconfirmed or disputed.
    ASKING = "asking"  # Waiting for the wallet to take up its own refresh.
    RESERVED = "reserved"
    RECOVERABLE = "recoverable"
    EXITING = "exiting"
    ASSETS = "assets"  # Live, but carrying assets.

    @property
    def bucket(self) -> str:
        return (
            "pending" if self in (Category.HELD, Category.ASKING, Category.RESERVED) else self.value
        )


LIVE_CATEGORIES = (Category.SPENDABLE, Category.HELD, Category.ASSETS)


class _Sats(NamedTuple):
    spendable: int
    pending: int
    boarding: int
    recoverable: int
    exiting: int
    onchain: int


class Balance(_Sats):
    """Sats. Each one that the wallet holds is in exactly one field."""

    assets: int = 0
    """In coins that carry assets. It is read by name only, so the tuple unpacks as six."""

    @property
    def total(self) -> int:
        return sum(self) + self.assets

    def as_json(self) -> dict[str, int]:
        return {**self._asdict(), "assets": self.assets, "total": self.total}

    def __repr__(self) -> str:
        plain = super().__repr__()
        return f"{plain[:-1]}, assets={self.assets})" if self.assets else plain


BUCKETS = (*Balance._fields, Category.ASSETS.bucket)


def scan_problem(view: View) -> str:
    """Empty unless a restore is unfinished, in which case the balance may be too low."""
    reason = SCAN.get(view, "")
    return "" if reason is None else f"scan incomplete: {reason or 'it has not finished yet'}"


def node_time(view: View, host: float) -> float:
    """The host's time as the node last corrected it, unless the host's has been set right since."""
    median, corrected = TIMES.get(view, "median"), host + TIMES.get(view, "offset") / 1000
    if median and abs(host - median) < abs(corrected - median) and host >= median:
        return host
    return max(corrected, median - _BURST_LEAD)


def expiry_time(view: View, now: float) -> int:
    """The time that expiry is judged by: a slow clock must not hide it."""
    return max(int(now), TIMES.get(view, "median"))


def lapsed_in(view: View, category: Category, time: int) -> Iterator[tuple[int, str]]:
    """The amount and outpoint of each coin that has expired by then."""
    within = f"{category} "
    for key, amount in BY_CATEGORY.items(view, within, start=ordinal(1)):
        if key >= within + ordinal(time + 1):
            return
        yield int(amount), key.rpartition(" ")[2]


def read_balance(view: View, now: float) -> Balance:
    """A coin that has expired counts as recoverable even before its actor has heard."""
    stored = Balance(*(BALANCE.get(view, bucket) for bucket in Balance._fields))
    lapsed = sum(sats for sats, _ in lapsed_in(view, Category.SPENDABLE, expiry_time(view, now)))
    balance = stored._replace(
        spendable=stored.spendable - lapsed, recoverable=stored.recoverable + lapsed
    )
    balance.assets = BALANCE.get(view, Category.ASSETS.bucket)
    return balance


def credit(txn: Txn, bucket: str, amount: int) -> None:
    """In the commit that moves the coin. A negative amount takes it out."""
    BALANCE.add(txn, bucket, amount)
