"""Reading assets' balances and history, which needs no running node."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import islice

from arknode.api import inputs
from arknode.api.guard import guarded
from arknode.api.namespace import Namespace
from arknode.api.views import Movement
from arknode.messages.errors import InvalidInput
from arknode.messages.plain import AsJson, Units
from arknode.protocol.asset_metadata import Metadata
from arknode.protocol.assets import parse_asset_id
from arknode.storage.actions import ACTIONS, ANY_ASSET, ASSET_HISTORY
from arknode.storage.assets import DETAILS, balances
from arknode.storage.balance import Category, expiry_time
from arknode.storage.txn import View, ordinal


@dataclass(frozen=True, slots=True)
class AssetBalance(AsJson):
    """In the asset's smallest units. Only `asset` says which asset it is."""

    asset: str
    spendable: Units
    pending: Units
    """On coins that an operation holds, or whose commitment is in no block."""
    recoverable: Units
    """On expired coins, until they are refreshed."""
    exiting: Units
    """Lost once their coins' exits finish."""
    total: Units
    name: str
    """The issuer's own words, as is `ticker`. Any other issuer can use the same."""
    ticker: str
    decimals: int | None
    """Where the issuer would have the point shown."""

    @classmethod
    def of(cls, view: View, asset: str, held: Counter[str]) -> AssetBalance:
        details = DETAILS.get(view, asset)
        said = (details.metadata if details else None) or Metadata()
        pending = sum(held[each] for each in Category if each.bucket == "pending")
        parts = held[Category.SPENDABLE], pending, held[Category.RECOVERABLE]
        spendable, waiting, recoverable = map(Units, parts)
        exiting, total = Units(held[Category.EXITING]), Units(held.total())
        words = said.name, said.ticker, said.decimals
        return cls(asset, spendable, waiting, recoverable, exiting, total, *words)


class AssetReader(Namespace):
    @guarded
    def balances(self) -> list[AssetBalance]:
        """Every asset that the wallet holds, by id."""
        now = self._link.now()
        with self._link.store.read() as view:
            found = balances(view, expiry_time(view, now))
            return [AssetBalance.of(view, *each) for each in found.items()]

    @guarded
    def balance(self, asset: str) -> AssetBalance:
        """All zeros for an asset that the wallet does not hold."""
        asset, now = asset_named(asset), self._link.now()
        with self._link.store.read() as view:
            found = balances(view, expiry_time(view, now), asset)
            return AssetBalance.of(view, asset, found.get(asset, Counter()))

    @guarded
    def history(
        self, asset: str | None = None, *, limit: int | None = None, before: int | None = None
    ) -> list[Movement]:
        """The movements of one asset or of any, newest first. It pages as `history` does."""
        if (limit or 0) < 0 or (before or 0) < 0:
            raise InvalidInput("limit and before cannot be negative")
        name = ANY_ASSET if asset is None else asset_named(asset)
        with self._link.store.read() as view:
            start = "" if before is None else ordinal(before)
            rows = ASSET_HISTORY.items(view, f"{name} ", start, reverse=True)
            found = ((key, ACTIONS.need(view, id)) for key, id in rows)
            # A restored movement may since have moved in history, or turned out to be a refresh.
            current = (
                action
                for key, action in found
                if key.endswith(ordinal(action.seq))
                and any(name in (ANY_ASSET, move.asset) for move in action.assets)
            )
            return [Movement.of(action) for action in islice(current, limit)]


def asset_named(text: str) -> str:
    with inputs.parsing():
        return parse_asset_id(text.strip() if isinstance(text, str) else "")
