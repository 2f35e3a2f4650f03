"""Coins, their indexes and the running balance, which change together or not at all."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.messages.coins import (
    AUTO,
    Coin,
    Expired,
    Live,
    Purpose,
    Terminal,
    UnilateralExit,
    Utxo,
)
from arknode.messages.errors import NotFound
from arknode.messages.recovery import RecoveryVtxo
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import MAX_MONEY
from arknode.storage.balance import BALANCE, BY_CATEGORY, Category
from arknode.storage.txn import Index, Table, Txn, View, ordinal

VTXOS = Table("state/vtxo", Coin)  # The VTXO actors' own states.
ENDED_VTXOS = Table("vtxo_ended", Coin)
RECOVERY_VTXOS = Table("vtxo_recovery", RecoveryVtxo)
UTXOS = Table("utxo", Utxo)
ENDED_UTXOS = Table("utxo_ended", Utxo)
UNCONFIRMED = Index("vtxo_unconfirmed")
BY_KEY = Index("vtxo_by_key")  # "epoch signer outpoint", for every VTXO in the balance.
BY_SIZE = Index("vtxo_by_size")  # "shortfall outpoint" of the spendable ones, so largest first.
BY_HEIGHT = Index("vtxo_by_height")  # Those that expire at a height.
OVERDUE = Index("vtxo_overdue")  # Wake-ups that came while automatic work was switched off.


def find_coin(view: View, outpoint: Outpoint) -> Coin | None:
    return VTXOS.get(view, outpoint) or ENDED_VTXOS.get(view, outpoint)


def find_custom(view: View, outpoint: Outpoint) -> RecoveryVtxo | None:
    """The coin under a custom script at this outpoint, spent or not."""
    return RECOVERY_VTXOS.get(view, outpoint)


def need_custom(view: View, outpoint: Outpoint) -> RecoveryVtxo:
    if coin := find_custom(view, outpoint):
        return coin
    raise NotFound(f"there is no recovery-only VTXO {outpoint}")


def is_known(view: View, outpoint: Outpoint) -> bool:
    return VTXOS.has(view, outpoint) or ENDED_VTXOS.has(view, outpoint)


def outpoints_in(view: View, category: Category) -> Iterator[Outpoint]:
    """Soonest expiry first."""
    return (Outpoint(key.rpartition(" ")[2]) for key in BY_CATEGORY.keys(view, f"{category} "))


def coins_in(view: View, category: Category) -> Iterator[Coin]:
    return (VTXOS.need(view, outpoint) for outpoint in outpoints_in(view, category))


def largest_coins(view: View) -> Iterator[Coin]:
    return (VTXOS.need(view, key.partition(" ")[2]) for key in BY_SIZE.keys(view))


def size_key(coin: Coin) -> str:
    return f"{ordinal(MAX_MONEY - coin.vtxo.amount)} {coin.vtxo.outpoint}"


def category_of(coin: Coin) -> Category | None:
    match coin.state:
        case Live() if coin.vtxo.assets:
            return Category.ASSETS
        case Live():
            return (
                Category.HELD if coin.vtxo.unconfirmed or coin.vtxo.dispute else Category.SPENDABLE
            )
        case Expired():
            return Category.RECOVERABLE
        case UnilateralExit():
            return Category.EXITING
    if isinstance(coin.state, Terminal):
        return None
    return Category.ASKING if coin.holder == AUTO else Category.RESERVED


def category_key(coin: Coin, category: Category) -> str:
    return f"{category} {ordinal(coin.vtxo.expires_at)} {coin.vtxo.outpoint}"


def _key_of(coin: Coin) -> str:
    lock = coin.vtxo.lock
    return f"{lock.key.epoch} {lock.signer.hex()} {coin.vtxo.outpoint}"


def reindex(txn: Txn, old: Coin | None, new: Coin | None) -> None:
    """Keep the indexes and the balance in step with a VTXO's state."""
    was, now = old and category_of(old), new and category_of(new)
    if new and now and not was:
        BY_KEY.put(txn, _key_of(new))
    elif old and was and not now:
        BY_KEY.delete(txn, _key_of(old))
    if new and now is Category.SPENDABLE and was is not now:
        BY_SIZE.put(txn, size_key(new))
    elif old and was is Category.SPENDABLE and now is not was:
        BY_SIZE.delete(txn, size_key(old))
    for coin, sign in ((old, -1), (new, 1)):
        category = category_of(coin) if coin else None
        if coin is None or category is None:
            continue
        vtxo = coin.vtxo
        BALANCE.add(txn, category.bucket, sign * vtxo.amount)
        if sign > 0:
            BY_CATEGORY.put(txn, category_key(coin, category), str(vtxo.amount))
            if vtxo.unconfirmed:
                UNCONFIRMED.put(txn, vtxo.outpoint)
            if vtxo.counts_blocks:
                BY_HEIGHT.put(txn, vtxo.outpoint)
        else:
            BY_CATEGORY.delete(txn, category_key(coin, category))
            if vtxo.unconfirmed:
                UNCONFIRMED.delete(txn, vtxo.outpoint)
            if vtxo.counts_blocks:
                BY_HEIGHT.delete(txn, vtxo.outpoint)


def utxo_bucket(utxo: Utxo) -> str:
    if utxo.holder:
        return "pending"
    return "boarding" if utxo.lock.purpose is Purpose.BOARDING else "onchain"
