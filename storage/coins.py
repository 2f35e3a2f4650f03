"""Coins, their indexes and the running balance, which change together or not at all."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.messages.coins import (
    AUTO,
    Coin,
    Expired,
    Live,
    Purpose,
    Spent,
    Terminal,
    UnilateralExit,
    Utxo,
)
from arknode.messages.errors import NotFound
from arknode.messages.recovery import RecoveryVtxo
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import MAX_MONEY
from arknode.storage.absence import (
    CONTRACT_DATES,
    DATED,
    DEEP_DATES,
    LEAST_MARGIN,
    date_key,
    margin,
)
from arknode.storage.balance import BY_CATEGORY, Category, credit
from arknode.storage.txn import Index, Table, Txn, View, ordinal

COINS = Table("state/vtxo", Coin)  # The VTXO actors' own states, under any template.
ENDED_COINS = Table("vtxo_ended", Coin)
OUTSIDE_BALANCE = Index("vtxo_outside")  # Those of either table whose template says so.
FORMAT_1_CUSTOM = Table("vtxo_recovery", RecoveryVtxo)  # The same, until a node has migrated it.


class InBalance(Table[Coin]):
    """The rows of a coin table that count in the balance, which is all that the wallet sees."""

    def __init__(self, whole: Table[Coin]) -> None:
        super().__init__(whole.name, Coin)

    def has(self, view: View, key: str) -> bool:
        return super().has(view, key) and not OUTSIDE_BALANCE.has(view, key)

    def get(self, view: View, key: str = "") -> Coin | None:
        coin = super().get(view, key)
        return coin if coin and coin.vtxo.lock.in_balance else None

    def raw(
        self, view: View, within: str = "", start: str = "", reverse: bool = False
    ) -> Iterator[tuple[str, bytes]]:
        rows = super().raw(view, within, start, reverse)
        return (row for row in rows if not OUTSIDE_BALANCE.has(view, row[0]))

    def count(self, view: View, within: str = "") -> int:
        return sum(1 for _ in self.raw(view, within))

    def first_key(self, view: View, within: str = "") -> str | None:
        return next(self.keys(view, within), None)


VTXOS, ENDED_VTXOS = InBalance(COINS), InBalance(ENDED_COINS)
UTXOS = Table("utxo", Utxo)
ENDED_UTXOS = Table("utxo_ended", Utxo)
UNCONFIRMED = Index("vtxo_unconfirmed")
BY_KEY = Index("vtxo_by_key")  # "epoch signer outpoint", for every VTXO in the balance.
BY_SIZE = Index("vtxo_by_size")  # "shortfall outpoint" of the spendable ones, so largest first.
BY_HEIGHT = Index("vtxo_by_height")  # Those that expire at a height.
OVERDUE = Index("vtxo_overdue")  # Wake-ups that came while automatic work was switched off.


def find_coin(view: View, outpoint: Outpoint) -> Coin | None:
    return VTXOS.get(view, outpoint) or ENDED_VTXOS.get(view, outpoint)


def find_coin_anywhere(view: View, outpoint: Outpoint) -> Coin | None:
    """In the balance or outside it."""
    return COINS.get(view, outpoint) or ENDED_COINS.get(view, outpoint)


def find_custom(view: View, outpoint: Outpoint) -> RecoveryVtxo | None:
    """The coin outside the balance at this outpoint, spent or not."""
    coin = find_coin_anywhere(view, outpoint)
    if coin is None or coin.vtxo.lock.in_balance:
        return FORMAT_1_CUSTOM.get(view, outpoint)
    vtxo, by = coin.vtxo, coin.state.by if isinstance(coin.state, Spent) else ""
    assert vtxo.lock.custom, "the default template is in the balance"
    leaves, delay = vtxo.lock.custom.leaves, vtxo.lock.delay
    return RecoveryVtxo(outpoint, vtxo.amount, leaves, vtxo.expires_at, delay, by)


def all_custom(view: View) -> Iterator[RecoveryVtxo]:
    keys = (*OUTSIDE_BALANCE.keys(view), *FORMAT_1_CUSTOM.keys(view))
    return (need_custom(view, Outpoint(key)) for key in keys)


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


def sizes_from(view: View, least: int) -> Iterator[tuple[int, Outpoint]]:
    """The spendable coins of at least this amount, smallest first. None of them is loaded."""
    for key, _ in BY_SIZE.raw(view, start=ordinal(max(0, MAX_MONEY - least + 1)), reverse=True):
        shortfall, _, outpoint = key.partition(" ")
        yield MAX_MONEY - int(shortfall, 16), Outpoint(outpoint)


def amounts_in(view: View, category: Category) -> Iterator[tuple[int, Outpoint]]:
    """Soonest expiry first. No coin is loaded."""
    for key, amount in BY_CATEGORY.items(view, f"{category} "):
        yield int(amount), Outpoint(key.rpartition(" ")[2])


def size_key(coin: Coin) -> str:
    return f"{ordinal(MAX_MONEY - coin.vtxo.amount)} {coin.vtxo.outpoint}"


def category_of(coin: Coin) -> Category | None:
    if not coin.vtxo.lock.in_balance:
        return None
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
    _redate(txn, _date_row(old), _date_row(new))
    was, now = old and category_of(old), new and category_of(new)
    if old and new and now and now is was and old.vtxo == new.vtxo:
        return
    if old and not old.vtxo.lock.in_balance:
        OUTSIDE_BALANCE.delete(txn, old.vtxo.outpoint)
        BY_HEIGHT.delete(txn, old.vtxo.outpoint)
    if new and not new.vtxo.lock.in_balance:
        OUTSIDE_BALANCE.put(txn, new.vtxo.outpoint)
        if new.vtxo.counts_blocks and not isinstance(new.state, Terminal):
            BY_HEIGHT.put(txn, new.vtxo.outpoint)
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
        credit(txn, category.bucket, sign * vtxo.amount)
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


def date_old_coins(txn: Txn) -> None:
    """Once. Without their rows a wallet would be told to stay off past a contract's expiry."""
    if not DATED.has(txn, ""):
        for coin in COINS.values(txn):
            _redate(txn, None, _date_row(coin))
        DATED.put(txn, "")


def _date_row(coin: Coin | None) -> tuple[Index, str, str] | None:
    """Most coins have none, as their place by expiry says when they need the node."""
    if coin is None or isinstance(coin.state, Terminal) or coin.vtxo.swept:
        return None
    vtxo, needed = coin.vtxo, margin(coin.vtxo.depth)
    if vtxo.lock.in_balance and needed == LEAST_MARGIN:
        return None
    dates = DEEP_DATES if vtxo.lock.in_balance else CONTRACT_DATES
    return dates, date_key(vtxo.expires_at - needed, vtxo.outpoint), str(vtxo.expires_at)


def _redate(
    txn: Txn, old: tuple[Index, str, str] | None, new: tuple[Index, str, str] | None
) -> None:
    if old and old != new:
        old[0].delete(txn, old[1])
    if new and old != new:
        new[0].put(txn, *new[1:])


def utxo_bucket(utxo: Utxo) -> str:
    if utxo.holder:
        return "pending"
    return "boarding" if utxo.lock.purpose is Purpose.BOARDING else "onchain"
