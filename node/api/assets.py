"""Asking for assets, sending them and burning them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from arknode.api import inputs, payees
from arknode.api.asset_reader import AssetReader, asset_named
from arknode.api.errands import Errands
from arknode.api.guard import guarded
from arknode.api.operation import Operation
from arknode.api.payments import Recipients
from arknode.messages.actions import Payment
from arknode.messages.assets import (
    ASSETS,
    AssetDetails,
    AssetPayment,
    Burn,
    LookUpAsset,
    SendAssets,
)
from arknode.messages.errors import InvalidInput
from arknode.messages.plain import AsJson, Units
from arknode.protocol.asset_metadata import Metadata
from arknode.protocol.asset_requests import AssetRequest, parse_request, parse_units, request_uri
from arknode.protocol.assets import MAX_ENTRIES
from arknode.storage.assets import DETAILS


@dataclass(frozen=True, slots=True)
class AssetInfo(AsJson):
    asset: str
    name: str
    """The issuer's own words, as is `ticker`. Any other issuer can use the same."""
    ticker: str
    decimals: int | None
    verified: bool
    """Those three are from the transaction that issued it, and not just the operator's word."""
    supply: Units | None
    """The operator's word, as is `control_asset`. None if it gave none."""
    control_asset: str
    """Whoever holds that asset can issue more of this one."""


class Assets(AssetReader):
    """Every amount is a whole number of an asset's smallest units, as an `int` or as digits."""

    _wallet: Errands

    @guarded
    def info(self, asset: str) -> AssetInfo:
        """Ask the operator about any asset."""
        it = self._look_up(asset_named(asset))
        said = it.metadata or Metadata()
        words = said.name, said.ticker, said.decimals
        return AssetInfo(it.asset, *words, it.verified, it.supply, it.control_asset)

    @guarded
    def receive(self, asset: str, amount: int | str | None = None, *, label: str = "") -> str:
        """A URI that asks for the asset at a fresh address, as the official wallet writes it."""
        asset, units, decimals = asset_named(asset), _units(amount) or 0, 0
        if units:
            stated = (self._details(asset).metadata or Metadata()).uri_decimals
            if stated is None:
                message = "the asset's decimals make no sense, so a URI cannot state an amount"
                raise InvalidInput(f"{message} of it: leave that out", "invalid_amount")
            decimals = stated
        return request_uri(self._wallet.address(new=True, label=label), asset, units, decimals)

    @guarded
    def send(
        self,
        to: str | Recipients,
        amount: int | str | None = None,
        *,
        asset: str | None = None,
        all: bool = False,
        key: str | None = None,
        label: str | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Pay an asset to an Ark address, a URI or a list of them, in one transaction.

        A URI may name the asset and the amount; what is given here too must agree with it.
        """
        asset = "" if asset is None else asset_named(asset)
        if isinstance(to, str):
            paid = [self._payment(asset, all, to, amount)]
        elif amount is not None or all:
            raise InvalidInput("with several recipients, each has its own amount")
        else:
            paid = [self._row(asset, *each) for each in enumerate(_rows(to), 1)]
        return self._wallet._submit(SendAssets(tuple(paid)), key, None, dry_run, label)

    @guarded
    def burn(
        self,
        asset: str,
        amount: int | str | None = None,
        *,
        all: bool = False,
        key: str | None = None,
        label: str | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Destroy units for good. The sats of a coin that is left with no asset can be spent."""
        if (amount is None) != all:
            raise InvalidInput("give either an amount or all", "invalid_amount")
        request = Burn(asset_named(asset), _units(amount))
        return self._wallet._submit(request, key, None, dry_run, label)

    def _row(self, asset: str, number: int, row: tuple[str, int | str | None]) -> AssetPayment:
        try:
            return self._payment(asset, False, *row)
        except InvalidInput as error:
            raise InvalidInput(f"row {number}: {error.message}", error.code) from None

    def _payment(
        self, asset: str, all: bool, to: str, amount: int | str | None, label: str | None = ""
    ) -> AssetPayment:
        if not isinstance(to, str):
            raise InvalidInput(f"an address is text, not {type(to).__name__}", "invalid_address")
        with self._link.store.read() as view:
            asked = payees.parsed(view, self._link.now(view), partial(parse_request, to))
        if asset and asked.asset not in ("", asset):
            raise InvalidInput(f"the URI asks for asset {asked.asset}, not {asset}", "wrong_asset")
        if not (asset := asset or asked.asset):
            raise InvalidInput("say which asset: give its id, or a URI with one", "wrong_asset")
        units = self._agreed(asked, _units(amount)) if asked.amount else _units(amount)
        if (units is None) != all:
            raise InvalidInput("give either an amount or all", "invalid_amount")
        label = inputs.text(label or asked.to.label, "a label")
        return AssetPayment(Payment(asked.to.text, asked.to.script, 0, label), asset, units)

    def _agreed(self, asked: AssetRequest, given: int | None) -> int:
        """Wrong decimals would multiply the payment, so none are taken on the operator's word."""
        details = self._details(asked.asset)
        decimals = (details.metadata or Metadata()).uri_decimals
        if decimals is None or not (details.verified or given):
            message = f"the URI asks for {asked.amount}, and the asset's decimals are not certain"
            remedy = "pay its address, and give the amount in the smallest units"
            raise InvalidInput(f"{message}: {remedy}", "invalid_amount")
        with inputs.parsing():
            units = asked.units(decimals)
        if given not in (None, units):
            raise InvalidInput(f"the URI asks for {units} units, not {given}", "invalid_amount")
        return units

    def _details(self, asset: str) -> AssetDetails:
        with self._link.store.read() as view:
            known = DETAILS.get(view, asset)
        return known if known and known.verified else self._look_up(asset)

    def _look_up(self, asset: str) -> AssetDetails:
        details = self._wallet._query(LookUpAsset(asset), AssetDetails)
        self._link.ask(ASSETS, details)
        return details


def _units(amount: int | str | None) -> int | None:
    with inputs.parsing():
        return None if amount is None else parse_units(amount)


def _rows(to: Recipients) -> list[tuple[str, int | str | None]]:
    rows = inputs.listed(to, "the list", MAX_ENTRIES) if isinstance(to, Iterable) else []
    if not rows or any(not isinstance(row, tuple | list) or len(row) not in (2, 3) for row in rows):
        raise InvalidInput("a list has rows of (address, amount) or (address, amount, label)")
    return rows  # type: ignore[return-value]
