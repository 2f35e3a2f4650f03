"""Solvers, and the ways to find a swap. One that is open is the state of its actor."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.messages.coins import Vtxo
from arknode.messages.errors import Refused
from arknode.messages.lightning import (
    PAYING,
    RECEIVING,
    REFUNDED,
    Failed,
    Funding,
    Invoiced,
    Locked,
    Solver,
    Swap,
)
from arknode.messages.pay import ALREADY_PAID
from arknode.storage.coins import COINS
from arknode.storage.runtime import STATES
from arknode.storage.txn import Index, Table, View, ordinal

SOLVERS = Table("solver", Solver)  # By key.
CLOSED_SWAPS = Table("swap_closed", Swap)  # By id.
SWAP_ORDER = Index("swap_order")  # Each one's id, oldest first.
REFUND_TIMES = Index("swap_refund")  # "time id" to its actor, until the chain is past that time.
LOOKING = Index("swap_looking")  # The ids of those that are reading their scripts.
SWAP_NAMES = Index("swap_name")  # What each function below makes, to the newest such swap's id.


def by_hash(payment_hash: bytes, is_pay: bool) -> str:
    return f"{'pay' if is_pay else 'receive'} {payment_hash.hex()}"


def by_key(key: str) -> str:
    return f"key {key}"


def by_script(script: bytes) -> str:
    return f"script {script.hex()}"


def by_address(address: str, place: str = "") -> str:
    """With no `place`, the start of the names of all the swaps that pay this address."""
    return f"address {address} {place}"


def refund_key(swap: Swap) -> str:
    return f"{ordinal(swap.deal.contract.locktime)} {swap.id}"


def find_swap(view: View, id: str) -> Swap | None:
    for kind in (PAYING, RECEIVING):
        if isinstance(swap := STATES.get(view, f"{kind}/{id}"), Swap):
            return swap
    return CLOSED_SWAPS.get(view, id)


def named_swap(view: View, name: str) -> Swap | None:
    id = SWAP_NAMES.get(view, name)
    return find_swap(view, id) if id else None


def swaps_to(view: View, address: str) -> list[Swap]:
    """Oldest first."""
    found = (find_swap(view, id) for _, id in SWAP_NAMES.items(view, by_address(address)))
    return [swap for swap in found if swap]


def open_swaps(view: View) -> Iterator[Swap]:
    for kind in (PAYING, RECEIVING):
        yield from (swap for swap in STATES.values(view, f"{kind}/") if isinstance(swap, Swap))


def owed_lockups(view: View) -> Iterator[Vtxo]:
    """Those that we may have to take on chain: a payment's until it is made, or a claimed one."""
    for swap in open_swaps(view):
        if not (swap.preimage if swap.is_pay else isinstance(swap.phase, Invoiced)):
            found = (COINS.get(view, each.outpoint) for each in swap.lockups)
            yield from (coin.vtxo for coin in found if coin)


def check_unpaid(view: View, payment_hash: bytes) -> None:
    """Refuse to pay again, by any route, what a swap has paid or still may."""
    swap = named_swap(view, by_hash(payment_hash, is_pay=True))
    if swap is None:
        return
    if swap.preimage:
        raise Refused(f"the invoice was paid by operation {swap.operation}", ALREADY_PAID)
    is_refunded = isinstance(swap.phase, Failed) and swap.phase.problem.code == REFUNDED
    is_locked = any(COINS.has(view, each.outpoint) for each in swap.lockups[is_refunded:])
    if is_locked or isinstance(swap.phase, Funding | Locked):
        raise Refused(f"the invoice is being paid by operation {swap.operation}", ALREADY_PAID)
