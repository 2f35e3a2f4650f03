"""The addresses that were given out: their order, their owners, and how far a restore must look."""

from __future__ import annotations

from bisect import bisect_left

from arknode.messages.coins import Lock, Purpose
from arknode.messages.restore import ARK_GAP, DEFAULT_GAP
from arknode.storage.txn import Counters, Index, View, ordinal
from arknode.storage.wallet import LAST_INDEX

IN_ORDER = Counters("address_order")  # By `place_of`, to when this store issued it.
ALL_IN_ORDER = Index("address_order_whole")  # One row, once those of older releases are in too.
OWNERS = Index("address_owner")  # An address, to the actor that is told of its receipts.
PAST_PAID = Counters("address_past_paid")  # An epoch, to the index after its last paid one.
WIDEST_GAP = Counters("address_gap")  # The widest beyond the default that a payment has closed.
_ROUND_GAPS = [step * 10**power for power in range(2, 12) for step in (1, 2, 5)]


def place_of(lock: Lock) -> str:
    """Ark addresses first, then each other kind; within a kind, oldest first."""
    kind, key = list(Purpose).index(lock.purpose), lock.key
    return f"{kind}-{key.epoch:04x}-{ordinal(key.index)[-8:]}-{lock.script.hex()}"


def issued_at(view: View, lock: Lock) -> int:
    """Zero for a first address, and for one that a restore found or an older release made."""
    return IN_ORDER.get(view, place_of(lock))


def gap_to(view: View, purpose: Purpose, epoch: int, index: int) -> int:
    """The gap with which a restore reaches that address; zero if the default does."""
    gap = index + 1 - PAST_PAID.get(view, str(epoch))
    return gap if gap > (ARK_GAP if purpose is Purpose.VTXO else DEFAULT_GAP) else 0


def needed_gap(view: View) -> int:
    """A gap that reaches every address given out, rounded up so that it seldom changes."""
    widest = WIDEST_GAP.get(view, "")
    for key, last in LAST_INDEX.raw(view):
        epoch, purpose = key.split(" ")
        widest = max(widest, gap_to(view, Purpose(purpose), int(epoch), int(last)))
    return rounded_gap(widest)


def rounded_gap(gap: int) -> int:
    return gap and _ROUND_GAPS[bisect_left(_ROUND_GAPS, gap)]


def gap_advice(gap: int) -> str:
    return (
        "more unpaid addresses in a row are out than a default restore looks past: "
        f"write `--gap {gap}` beside the wallet's words"
    )
