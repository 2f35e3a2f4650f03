"""The assets on the wallet's coins: a balance for each, and its spendable coins by size.

A store that has never had these tables gets them when one of its asset coins next changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from arknode.messages.actions import AssetMove, netted
from arknode.messages.assets import AssetDetails, Holding
from arknode.messages.coins import Assets, Coin, Vtxo
from arknode.protocol.assets import given_to
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.balance import Category, lapsed_in
from arknode.storage.coins import VTXOS, category_of, coins_in
from arknode.storage.txn import Counters, Index, Table, Txn, View, ordinal

HOLDINGS = Table("asset_coin", Holding)  # By outpoint.
BY_UNITS = Index("asset_by_units")  # "asset units outpoint", for the spendable ones.
UNITS = Counters("asset_balance")  # "asset category".
INDEXED = Index("asset_indexed")  # One row, once the three above are kept.
DETAILS = Table("asset_details", AssetDetails)


def proven(view: View, vtxo: Vtxo) -> Assets:
    """What the transaction that made the coin gives it, whatever the indexer adds to that."""
    made_by = ANCESTORS.get(view, vtxo.outpoint.txid) if vtxo.assets else None
    return given_to(made_by.ancestor.tx, vtxo.outpoint.vout) if made_by else vtxo.assets


def moves(view: View, came: Iterable[Vtxo], went: Iterable[Vtxo] = ()) -> tuple[AssetMove, ...]:
    """What these coins, coming and going, do to each asset's balance."""
    gained = [pair for vtxo in came for pair in proven(view, vtxo)]
    return netted((), gained, [pair for vtxo in went for pair in proven(view, vtxo)])


def note(txn: Txn, outpoint: Outpoint, coin: Coin | None) -> None:
    """Call it before the coin's other indexes and its state are written."""
    begin(txn)
    _replace(txn, outpoint, holding_of(txn, coin) if coin else None)


def begin(txn: Txn) -> None:
    if not INDEXED.has(txn, ""):
        for outpoint, holding in derived(txn).items():
            _replace(txn, outpoint, holding)
        INDEXED.put(txn, "")


def holding_of(view: View, coin: Coin) -> Holding | None:
    vtxo, category = coin.vtxo, category_of(coin)
    if category is None or not (assets := proven(view, vtxo)):
        return None
    if category is Category.ASSETS:
        is_held = vtxo.unconfirmed or vtxo.dispute or assets != vtxo.assets
        category = Category.HELD if is_held else Category.SPENDABLE
    return Holding(assets, category)


def derived(view: View) -> dict[Outpoint, Holding]:
    """`HOLDINGS`, from the coins themselves."""
    coins = (c for each in Category if each is not Category.SPENDABLE for c in coins_in(view, each))
    return {coin.vtxo.outpoint: found for coin in coins if (found := holding_of(view, coin))}


def holdings(view: View) -> dict[Outpoint, Holding]:
    kept = INDEXED.has(view, "")
    return {Outpoint(at): it for at, it in HOLDINGS.items(view)} if kept else derived(view)


def totals_of(held: Iterable[Holding]) -> Counter[str]:
    """`UNITS`, from these."""
    totals = Counter[str]()
    for holding in held:
        totals.update({f"{asset} {holding.bucket}": units for asset, units in holding.assets})
    return totals


def size_keys(outpoint: str, holding: Holding) -> list[str]:
    spendable = holding.assets if holding.bucket == Category.SPENDABLE else ()
    return [f"{asset} {ordinal(units)} {outpoint}" for asset, units in spendable]


def balances(view: View, time: int, asset: str = "") -> dict[str, Counter[str]]:
    """By asset and category. A coin that has expired is recoverable before its actor has heard."""
    if INDEXED.has(view, ""):
        totals = Counter({key: int(units) for key, units in UNITS.raw(view, asset)})
    else:
        totals = totals_of(derived(view).values())
    for _, outpoint in lapsed_in(view, Category.ASSETS, time):
        if lapsed := holding_of(view, VTXOS.need(view, outpoint)):
            totals.subtract(totals_of([lapsed]))
            totals.update(totals_of([Holding(lapsed.assets, Category.RECOVERABLE)]))
    found: dict[str, Counter[str]] = {}
    for key, units in sorted(totals.items()):
        name, category = key.split()
        if name.startswith(asset):
            found.setdefault(name, Counter())[category] = units
    return found


def coins_from(view: View, asset: str, units: int) -> Iterator[Coin]:
    """The spendable coins with at least that much of it, smallest first."""
    rows = BY_UNITS.raw(view, f"{asset} ", ordinal(units)) if units < 2**64 else ()
    return (VTXOS.need(view, key.rpartition(" ")[2]) for key, _ in rows)


def richest_coins(view: View, asset: str) -> Iterator[Coin]:
    rows = BY_UNITS.raw(view, f"{asset} ", reverse=True)
    return (VTXOS.need(view, key.rpartition(" ")[2]) for key, _ in rows)


def _replace(txn: Txn, outpoint: Outpoint, new: Holding | None) -> None:
    if (old := HOLDINGS.get(txn, outpoint)) == new:
        return
    if old:
        HOLDINGS.delete(txn, outpoint)
        for key in size_keys(outpoint, old):
            BY_UNITS.delete(txn, key)
        for key, units in totals_of([old]).items():
            if not UNITS.add(txn, key, -units):
                UNITS.delete(txn, key)
    if new:
        HOLDINGS.put(txn, outpoint, new)
        for key in size_keys(outpoint, new):
            BY_UNITS.put(txn, key)
        for key, units in totals_of([new]).items():
            UNITS.add(txn, key, units)
